import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from drsweep.hub.copies.signatures import signature
from drsweep.hub.imaging.augment import CCTNET12, ORIGINAL, variants_of
from drsweep.hub.imaging.pixels import decode, retina_box, squared
from drsweep.hub.imaging.steps import Frame, Graham, Opening
from drsweep.hub.photos import BadPhoto
from drsweep.hub.recipes import RECIPES, as_built, as_exported, preprocess
from drsweep.options import resolved
from tests.hub.trees import encoded, eye


def png_claiming(width, height):
    content = encoded(eye(0), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


BAD = {
    "empty file": b"",
    "not a JPEG": b"<html>Please sign in</html>",
    "truncated or damaged": encoded(eye(0))[:1500],
    "truncated": encoded(eye(0), "PNG")[:5000],
    "all black": encoded(np.full((90, 120, 3), 3, np.uint8)),
    "too small": encoded(np.full((1, 1, 3), 99, np.uint8)),
    "too large": png_claiming(12_000, 11_000),
    "120 megapixels": png_claiming(100_000, 100_000),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_photo_gives_its_reason(reason):
    with pytest.raises(BadPhoto, match=reason):
        preprocess(BAD[reason], RECIPES["crop"], 32)


@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP"]), st.integers(0, 400), st.binary(min_size=1, max_size=4)
)
@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_is_a_bad_photo_or_a_photo(kind, position, garbage):
    content = bytearray(encoded(eye(0), kind))
    content[position : position + len(garbage)] = garbage
    try:
        image = preprocess(bytes(content), RECIPES["crop"], 16)
    except BadPhoto:
        return
    assert image.shape == (16, 16, 3)


def test_every_way_of_saving_gives_the_same_pixels():
    photo = eye(1)
    exif = Image.Exif()
    exif[0x0112] = 6
    sixteen_bits = photo.astype(np.uint16) * 257
    hidden = np.dstack([np.where(photo.any(axis=2, keepdims=True), photo, 255), 255 * photo.any(axis=2)])
    for content in (
        encoded(photo, "TIFF"),
        encoded(hidden.astype(np.uint8), "PNG"),
        encoded(np.rot90(photo), "PNG", exif=exif),
        cv2.imencode(".png", sixteen_bits[..., ::-1])[1].tobytes(),
        cv2.imencode(".tiff", sixteen_bits[..., ::-1])[1].tobytes(),
    ):
        np.testing.assert_array_equal(decode(content)[0], photo)
    for grey in (photo[..., 1], sixteen_bits[..., 1]):
        np.testing.assert_array_equal(decode(encoded(grey, "PNG"))[0], photo[..., [1, 1, 1]])


def test_the_crop_keeps_the_whole_retina_of_every_idrid_photo(real_data):
    paths = sorted(real_data.glob("**/1. Original Images/*Set/*.jpg"))
    assert len(paths) == 516
    for path in paths:
        pixels, _ = decode(path.read_bytes(), 256)
        box = retina_box(pixels)
        # The camera's field, fitted without any threshold of drsweep's: a circle 3,410 of 4,288 pixels wide.
        radius = pixels.shape[1] * 1705 / 4288
        assert 0.99 < (box.right - box.left) / (2 * radius) < 1.07, path
        assert box.bottom - box.top == len(pixels), path
        retina = pixels[..., 0] > 20
        assert box.cut(retina).sum() >= 0.98 * retina.sum(), path


def test_the_crop_keeps_the_aspect_ratio_and_a_dim_half():
    photo = np.zeros((200, 400, 3), np.uint8)
    cv2.circle(photo, (220, 100), 150, (250, 140, 60), -1)
    photo[:, :220] //= 7
    assert tuple(retina_box(photo)) == pytest.approx((70, 0, 371, 200), abs=1)
    rows = preprocess(encoded(photo, "PNG"), RECIPES["crop"], 60).max(axis=(1, 2)) > 100
    assert rows.tolist() == [False] * 10 + [True] * 40 + [False] * 10


def test_cctnet_agrees_with_the_literal_recipe():
    content = encoded(eye(4, size=1100)[350:750], quality=95)
    pixels, _ = decode(content)
    literal = cv2.morphologyEx(retina_box(pixels).cut(pixels)[..., ::-1], cv2.MORPH_OPEN, np.ones((10, 10)))
    yuv = cv2.cvtColor(cv2.fastNlMeansDenoisingColored(literal, None, 3, 3, 7, 21), cv2.COLOR_BGR2YUV)
    yuv[..., 0] = cv2.createCLAHE(0.5, (8, 8)).apply(yuv[..., 0])
    reference = squared(cv2.cvtColor(yuv, cv2.COLOR_YUV2RGB), 224)[72:152]
    agreement = {
        name: cv2.PSNR(reference, preprocess(content, RECIPES[name], 224)[72:152])
        for name in ("cctnet", "crop")
    }
    assert agreement["cctnet"] > max(30, agreement["crop"])


def test_opening_scales_with_the_photo_and_moves_nothing():
    pixels = np.zeros((20, 20, 3), np.uint8)
    pixels[2, 2] = pixels[8:14, 8:14] = 200
    for scale, speck in ((0.1, 200), (0.15, 100), (0.2, 0), (0.4, 0)):
        opened = Opening(10).apply(Frame(pixels, scale, 20)).pixels
        assert opened[2, 2, 0] == speck
        np.testing.assert_array_equal(opened[5:], pixels[5:])


def test_graham_follows_its_formula():
    pixels = np.ascontiguousarray(eye(3, size=120)[:, 15:135])
    result = Graham().apply(Frame(pixels, 1, 120)).pixels
    formula = np.clip(
        4.0 * pixels - 4 * cv2.GaussianBlur(pixels.astype(float), (0, 0), 60 / 30) + 128, 0, 255
    )
    np.testing.assert_allclose(result[25:95, 25:95], formula[25:95, 25:95], atol=0.51)
    assert (result[:5] == 128).all()
    cut_off = Graham().apply(Frame(np.full((80, 120, 3), 200, np.uint8), 1, 120)).pixels
    np.testing.assert_array_equal(cut_off, np.full((120, 120, 3), 128))


def test_green_clahe_evens_out_the_light():
    photo = (eye(0, size=200) * np.linspace(0.3, 1.2, 250)[:, None]).clip(0, 255).astype(np.uint8)
    photo = np.maximum(photo, np.random.default_rng(0).integers(8, size=photo.shape, dtype=np.uint8))
    image = preprocess(encoded(photo, "PNG"), RECIPES["green_clahe"], 64).astype(float)
    assert image[:6, :6].max() < 10, "a glow in the surround is not retina"
    assert (image[..., 0] == image[..., 2]).all()
    assert image[22:42, 6:20].mean() == pytest.approx(image[22:42, 44:58].mean(), rel=0.15)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("shape", [(8, 8), (9, 700), (300, 50)])
def test_odd_photos_pass_every_recipe(recipe, shape):
    white = np.full((*shape, 3), 255, np.uint8)
    assert preprocess(encoded(white, "PNG"), RECIPES[recipe], 24).shape == (24, 24, 3)
    assert signature(white) == b""


def test_the_twelve_variants():
    photo, names = squared(eye(2), 48), (ORIGINAL, *CCTNET12)
    images = dict(zip(names, variants_of(photo, names, 48, seed="a"), strict=True))
    assert len({image.tobytes() for image in images.values()}) == 13
    exact = {"flip_vertical": photo[::-1], "flip_both": photo[::-1, ::-1], ORIGINAL: photo}
    for name, expected in (
        exact | {"rotate_left": np.rot90(photo), "rotate_right": np.rot90(photo, -1)}
    ).items():
        np.testing.assert_array_equal(images[name], expected)
    np.testing.assert_allclose(images["zoom_1.5"].mean(), photo[8:40, 8:40].mean(), rtol=0.02)
    for name in CCTNET12[6:]:
        same, other = (next(variants_of(photo, [name], 48, seed)) for seed in "ab")
        np.testing.assert_array_equal(same, images[name])
        assert (other != same).any(), name


@pytest.mark.parametrize("odd_tag", [(296, 2, 2, b"x\0"), (271, 11, 1, struct.pack(">f", 1.5))])
def test_a_turned_photo_with_a_tag_of_the_wrong_type_is_read(odd_tag):
    tags = b"".join(struct.pack(">HHI4s", *tag) for tag in ((274, 3, 1, b"\0\6"), odd_tag))
    file = io.BytesIO()
    Image.fromarray(eye(0)).save(file, "JPEG", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\2" + tags + bytes(4))
    assert decode(file.getvalue())[0].shape == np.rot90(eye(0)).shape != eye(0).shape


def test_stored_hubs_and_exported_models_keep_the_crop_that_they_were_made_with():
    content = encoded(np.pad(eye(0), ((20, 20), (20, 20), (0, 0)), constant_values=255), "PNG")
    whole = preprocess(content, (), 32)
    np.testing.assert_array_equal(preprocess(content, as_built(RECIPES["crop"], False), 32), whole)
    assert (preprocess(content, as_built(RECIPES["crop"], True), 32) != whole).any()
    assert as_exported({"name": "even_light"}) == {"name": "even_light", "surround": "black"}
    for step in resolved(RECIPES["green_clahe"]):
        assert as_exported(step) == step
