import hashlib
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.duplicates import RESAVED
from benchmarks.looks import LOOKS, graham, recoloured, saved, turned, white_margin, white_surround
from drsweep.hub.copies.patterns import FORMAT_1
from drsweep.hub.copies.signatures import DECODE_AT_LEAST, SIGNATURE, signature
from drsweep.hub.imaging.pixels import decode, resized, retina_box, scaled
from drsweep.hub.matching import Marks, Matches, find_matches
from tests.hub.trees import encoded, eye


def marks_of(photo, quality=85):
    content = saved(photo, quality) if quality else encoded(photo, "PNG")
    return Marks(hashlib.sha256(content).hexdigest(), signature(decode(content, DECODE_AT_LEAST)[0]))


@cache
def faint_eye(number):
    """A phantom whose vessels are as faint as real ones, so that its rim is what stands out."""
    photo = eye(number, 160)
    faint = (0.6 * cv2.GaussianBlur(photo, (0, 0), 5) + 0.4 * photo).astype(np.uint8)
    return np.pad(faint * photo.any(axis=2, keepdims=True), ((10, 10), (5, 5), (0, 0)))


@pytest.mark.parametrize("look", LOOKS)
def test_copies_are_found_in_every_look_and_different_eyes_are_left_alone(look):
    random = np.random.default_rng(0)
    photos = [LOOKS[look](faint_eye(number)) for number in range(30)]
    edited = [
        photos[0],
        np.rot90(photos[1]),
        resized(photos[2], 150, 150),
        turned(photos[3], 2),
        turned(photos[4], 37),
        turned(photos[5][::-1], 200, zoom=1.2),
        turned(photos[6], 15, zoom=1.5),
        recoloured(turned(photos[7], 110, zoom=1.3), random),
    ]
    marks = {f"{number:02}": marks_of(photo) for number, photo in enumerate(photos)}
    marks |= {f"{number:02}+": marks_of(photo, 80) for number, photo in enumerate(edited)}
    pairs = [[f"{number:02}", f"{number:02}+"] for number in range(len(edited))]
    assert find_matches(marks) == Matches(pairs[:3], pairs[3:])


def test_under_identical_a_photo_saved_again_is_only_a_look_alike():
    marks = {"a": marks_of(eye(0)), "b": marks_of(eye(0)), "c": marks_of(eye(0), 70)}
    assert find_matches(marks) == Matches([["a", "b", "c"]], [])
    assert find_matches(marks, "identical") == Matches([["a", "b"]], [["a", "b", "c"]])


def test_a_chain_of_small_changes_drops_only_what_matches_the_first_photo():
    marks = {
        f"{step:02}": marks_of(cv2.add(eye(0), (4 * step, 0, 0, 0), mask=eye(0)[..., 0])) for step in range(8)
    }
    assert find_matches(marks) == Matches([["00", "01"]], [sorted(marks)])


def screenshot(random, dense):
    image = np.full((240, 320, 3), 255, np.uint8)
    image[:24], image[24:, :50] = (40, 60, 120), 225
    for row in range(40, 235, 9 if dense else 40):
        words = "".join(random.choice(list("abcdeghknopsu"), 45 if dense else 8))
        cv2.putText(image, words, (56, row), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (0, 0, 0))
    return image


def page_with_a_logo(random):
    image = np.full((240, 320, 3), 255, np.uint8)
    cv2.circle(image, (70, 70), 55, (200, 40, 40), -1)
    for x, y in np.random.default_rng(0).integers(40, 100, (14, 2)).tolist():
        cv2.circle(image, (x, y), 3, (0, 200, 0), -1)
    return cv2.putText(
        image, str(random.integers(10**8)), (150, 200), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0)
    )


def shape(random, noise):
    image = np.full((96, 96, 3), 30, np.uint8)
    cv2.circle(image, random.integers(40, 56, 2).tolist(), int(random.integers(15, 40)), (200, 90, 60), -1)
    return np.clip(image + random.normal(0, noise, image.shape), 0, 255).astype(np.uint8)


NOT_EYES = {
    "screenshots": lambda random: screenshot(random, dense=False),
    "pages of text": lambda random: screenshot(random, dense=True),
    "pages with one logo": page_with_a_logo,
    "flat": lambda random: np.full((64, 64, 3), random.integers(100, 110, 3), np.uint8),
    "gradients": lambda random: np.uint8(np.mgrid[:64, :80].T @ random.uniform(0.9, 1.1, (2, 3)) + 20),
    "noise": lambda random: random.integers(256, size=(64, 64, 3), dtype=np.uint8),
    "discs": lambda random: shape(random, noise=0),
    "noisy discs": lambda random: shape(random, noise=3),
}


@pytest.mark.parametrize("quality", [None, 80])
@pytest.mark.parametrize("kind", NOT_EYES)
def test_distinct_images_that_are_not_eyes_are_never_matched(kind, quality):
    random = np.random.default_rng(0)
    distinct = {marks_of(NOT_EYES[kind](random), quality) for _ in range(16)}
    assert find_matches({marks.sha256: marks for marks in distinct}) == Matches([], [])


def in_format_1(marks):
    record = np.frombuffer(marks.signature, SIGNATURE)[0]
    return Marks(marks.sha256, np.array((record["format_1_pattern"], record["colour"]), FORMAT_1).tobytes())


def test_the_pattern_in_format_1_is_the_one_that_version_0_1_0_stored():
    record = np.frombuffer(marks_of(eye(0), quality=None).signature, SIGNATURE)[0]
    released = [90, 53, 20, -1, -1, 5, 19, 24, -8, -28, 18, -20]
    assert record["format_1_pattern"].diagonal()[::2].tolist() == pytest.approx(released, abs=1)


@pytest.mark.parametrize("look", [LOOKS["plain"], graham, white_surround])
def test_a_ledger_in_format_1_still_matches_but_makes_no_copies(look):
    old = {f"old{n:02}": in_format_1(marks_of(look(faint_eye(n)))) for n in range(2)}
    new = {f"new{n:02}": marks_of(look(faint_eye(n)), 80) for n in (0, *range(2, 12))}
    assert find_matches(old | new) == Matches([], [["new00", "old00"]])


def test_real_eyes_in_every_look(real_data):
    folder = next(real_data.glob("**/1. Original Images/a. Training Set"))
    numbers = (13, 397, 81, 161, 184, 5, 250, 300)  # one eye shot twice, three unevenly lit, three ordinary
    photos = {n: decode((folder / f"IDRiD_{n:03}.jpg").read_bytes(), 256)[0] for n in numbers}
    for look in LOOKS.values():
        marks = {f"{number:03}": marks_of(look(photo)) for number, photo in photos.items()}
        marks["005+"] = marks_of(turned(look(photos[5])[::-1], 130, zoom=1.5))
        marks["250+"] = marks_of(scaled(look(photos[250]), 200))
        assert find_matches(marks) == Matches([["250", "250+"]], [["005", "005+"], ["013", "397"]])


def test_a_rim_that_was_taken_for_retina_joins_no_eyes(real_data):
    folder = next(real_data.glob("**/1. Original Images/a. Training Set"))
    photos = {n: decode((folder / f"IDRiD_{n:03}.jpg").read_bytes(), 256)[0] for n in (97, 208, 106, 133)}
    for look, edit in ((graham, RESAVED["cropped, 224 px"]), (white_surround, RESAVED["128 px"])):
        marks = {str(number): marks_of(edit(look(photo), None), 75) for number, photo in photos.items()}
        assert find_matches(marks) == Matches([], [])


def on(colour):
    return lambda photo: np.where(photo.any(axis=2, keepdims=True), photo, np.uint8(colour))


@pytest.mark.parametrize("look", [on(255), on(128), on((200, 215, 235)), graham, white_margin])
def test_the_crop_finds_the_retina_on_any_surround(look):
    photo = scaled(np.pad(eye(1, 160), ((12, 12), (12, 12), (0, 0))), 224)
    shown = decode(saved(look(photo), 95))[0]
    margin = (len(shown) - len(photo)) // 2
    assert np.subtract(retina_box(shown), margin) == pytest.approx(np.array(retina_box(photo)), abs=4)
    assert retina_box(shown, "black") == (0, 0, shown.shape[1], len(shown))
