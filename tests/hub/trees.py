"""Small datasets in the layouts that users have, made of phantom photos."""

import io
from functools import cache

import numpy as np
from PIL import Image

from drsweep.config.hub_file import load_hub_file
from drsweep.hub.build import build_hub
from drsweep.hub.plan import plan_hub
from drsweep.hub.sources.base import Setting
from drsweep.hub.sources.phantom import Eye
from drsweep.hub.sources.places import Places
from drsweep.progress import Progress
from drsweep.store import open_store


class Log(Progress):
    def __init__(self):
        self.notes, self.stages = [], []

    def note(self, text):
        self.notes.append(text)

    def stage(self, name, done, total):
        self.stages.append((name, done, total))


@cache
def eye(number, size=96):
    return Eye(seed=7, patient=number, right=False, severity=number % 5 / 4, haze=0, size=size).draw()


def encoded(pixels, kind="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, int):
        content = encoded(eye(content), "PNG" if path.suffix == ".png" else "JPEG")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def lines(*rows):
    return "\n".join(rows) + "\n"


def spec_of(folder, text, *overrides):
    return load_hub_file(str(put(folder / "hub.yaml", text)), overrides=overrides)


def plan_of(folder, text, data=None):
    return plan_hub(spec_of(folder, text), data and str(data), open_store(str(folder / "store")), Progress())


def listed(folder, text, log=None, data=None):
    """The photos that a hub file's sources list, in the order of their ids."""
    spec = spec_of(folder, text)
    places = Places(data and str(data), spec.root)
    setting = Setting(places, spec.classes, spec.relabel, progress=log or Log(), size=spec.size)
    photos = (photo for source in spec.used_sources for photo in source.read(setting).photos)
    return sorted(photos, key=lambda photo: photo.id)


def build(spec, store, data=None, log=None, address="inline"):
    return build_hub(plan_hub(spec, data and str(data), store, Log()), store, log or Log(), address)


def aptos(data):
    folder = data / "aptos2019-blindness-detection"
    names = ["000123456789", "7247e0123456", "123456789e12", *(f"a{n:011x}" for n in range(17))]
    for number, name in enumerate(names):
        put(folder / "train_images" / f"{name}.png", number)
    put(
        folder / "train.csv", lines("id_code,diagnosis", *(f"{name},{n % 5}" for n, name in enumerate(names)))
    )
    put(folder / "train_images" / "._a00000000000.png", b"\0\5")
    put(folder / "train_images" / "Thumbs.db", b"\0")
    return folder


def eyepacs(data):
    folder = data / "diabetic-retinopathy-detection"
    names = [f"{patient}_{side}" for patient in range(24) for side in ("left", "right")]
    for number, name in enumerate(names):
        put(folder / ("train" if number < 40 else "test") / f"{name}.jpeg", 100 + number)
    rows = [f"{name},{number // 2 % 5}" for number, name in enumerate(names)]
    put(folder / "trainLabels.csv", lines("image,level", *rows[:40]))
    usages = [f"{row},{'Public' if number < 2 else 'Private'}" for number, row in enumerate(rows[40:])]
    put(folder / "retinopathy_solution.csv", lines("image,level,Usage", *usages))
    return folder


def messidor2(data):
    folder = data / "downloads" / "Messidor-2"
    names = [f"IM{number:06}.jpg" if number % 2 else f"2005_{number}_PP.png" for number in range(12)]
    for number, name in enumerate(names):
        put(folder / "IMAGES" / name.replace(".jpg", ".JPG"), 200 + number)
    rows = [f"{name},{number % 5},0,1" if number else f"{name},,,0" for number, name in enumerate(names)]
    put(
        folder / "messidor_data.csv",
        lines("image_id,adjudicated_dr_grade,adjudicated_dme,adjudicated_gradable", *rows),
    )
    pairs = [
        f"{left};{right.replace('.jpg', '.JPG')} "
        for left, right in zip(names[::2], names[1::2], strict=True)
    ]
    put(folder / "messidor-2.csv", lines("left;right ", *pairs))
    return folder


def idrid(data):
    folder = data / "B. Disease Grading"
    for first, count, letter, part in ((300, 10, "a", "Training"), (320, 5, "b", "Testing")):
        rows = [f"IDRiD_{number:03},{number % 5},0,,,\r" for number in range(count)]
        labels = folder / "2. Groundtruths" / f"{letter}. IDRiD_Disease Grading_{part} Labels.csv"
        put(labels, lines("Image name,Retinopathy grade,Risk of macular edema ,,,\r", *rows))
        for number in range(count):
            put(
                folder / "1. Original Images" / f"{letter}. {part} Set" / f"IDRiD_{number:03}.jpg",
                first + number,
            )
    put(data / "A. Segmentation" / "1. Original Images" / "a. Training Set" / "IDRiD_01.jpg", 0)
    put(data / "A. Segmentation" / "2. Groundtruths" / "masks.txt", "")
    return folder


def ddr(data):
    folder = data / "DDR-dataset" / "DR_grading"
    for first, part in ((400, "train"), (420, "valid"), (440, "test")):
        for number in range(6):
            put(folder / part / f"007-{first + number}-000.jpg", first + number)
        put(folder / f"{part}.txt", lines(*(f"007-{first + number}-000.jpg {number}" for number in range(6))))
    return folder


def all_five(data):
    for make in (aptos, eyepacs, messidor2, idrid, ddr):
        make(data)
    return data


def class_folders(folder, count=60):
    names = ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"]
    return [put(folder / names[number % 5] / f"eye{number:03}.jpg", number) for number in range(count)]
