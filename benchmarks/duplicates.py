"""How well copies are found on IDRiD in each look, and how the search's time and memory grow.

python -m benchmarks.duplicates DATA_FOLDER [--part Training] [--look plain] [--every 4]
python -m benchmarks.duplicates DATA_FOLDER --crowd 10000 100000
"""

import argparse
import hashlib
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.looks import LOOKS, recoloured, saved, turned
from drsweep.hub.copies.signatures import DECODE_AT_LEAST, SIGNATURE, signature
from drsweep.hub.imaging.pixels import Pixels, decode, resized, retina_box, scaled, squared
from drsweep.hub.matching import Marks, Matches, find_matches

Edit = Callable[[Pixels, np.random.Generator], Pixels]

RESAVED: dict[str, Edit] = {
    "flipped": lambda photo, _: photo[::-1],
    "cropped, 224 px": lambda photo, _: squared(retina_box(photo).cut(photo), 224),
    "squeezed": lambda photo, _: resized(photo, 224, 224),
    "128 px": lambda photo, _: scaled(photo, 128),
}
AUGMENTED: dict[str, Edit] = {
    "5 to 45°": lambda photo, random: turned(photo, random.uniform(5, 45)),
    "45 to 355°": lambda photo, random: turned(photo, random.uniform(45, 355)),
    "zoom 1.2": lambda photo, _: turned(photo, 0, 1.2),
    "zoom 1.5": lambda photo, _: turned(photo, 0, 1.5),
    "all at once": lambda photo, random: recoloured(turned(photo[::-1], random.uniform(0, 360), 1.5), random),
}
SHOT_TWICE = [
    {f"Training/{number:03}" for number in pair}
    for pair in ((13, 397), (38, 126), (43, 401), (46, 404), (133, 282), (319, 338), (339, 354))
] + [{"Training/017", "Testing/072"}]
"""The different files that show one eye. The search found them, and a model confirmed each by its vessels."""


def idrid(data: Path, part: str) -> dict[str, Pixels]:
    """One photo for each distinct file, at half its size."""
    paths = sorted(data.glob(f"**/1. Original Images/*{part}*/*.jpg"), reverse=True)
    names = {path.read_bytes(): f"{path.parent.name.split()[1]}/{path.stem[-3:]}" for path in paths}
    return dict(sorted((name, decode(content, DECODE_AT_LEAST)[0]) for content, name in names.items()))


def marks_of(photo: Pixels, quality: int) -> Marks:
    content = saved(photo, quality)
    return Marks(hashlib.sha256(content).hexdigest(), signature(decode(content, DECODE_AT_LEAST)[0]))


def copies_of(photos: dict[str, Pixels], edit: Edit) -> dict[str, Marks]:
    random = np.random.default_rng(0)
    return {f"{name}+": marks_of(edit(photo, random), 75) for name, photo in photos.items()}


def with_their_copy(groups: Sequence[Sequence[str]]) -> set[str]:
    return {name for ids in groups for name in ids if f"{name}+" in ids}


def mixed_up(groups: Sequence[Sequence[str]], allowed: Sequence[set[str]] = ()) -> set[str]:
    """The photos that share a group with another photo, other than in the `allowed` pairs."""
    eyes = [{name.rstrip("+") for name in ids} for ids in groups]
    return {name for eye in eyes if len(eye) > 1 and eye not in allowed for name in eye}


def found(matches: Matches) -> int:
    return len(with_their_copy([*matches.copies, *matches.look_alikes]))


def print_table(photos: dict[str, Pixels], looks: Sequence[str], every: int) -> None:
    """Each kind of copy is searched for on its own, among all the photos, so that no copy helps another."""
    columns = ["look", "eyes lost", "eyes joined", *AUGMENTED, *(f"{name} (as copies)" for name in RESAVED)]
    print(f"{len(photos)} photos, and copies of {len(list(photos)[::every])} of them\n")
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for look in looks:
        styled = {name: LOOKS[look](photo) for name, photo in photos.items()}
        originals = {name: marks_of(photo, 92) for name, photo in styled.items()}
        copied = dict(list(styled.items())[::every])
        wrong, cells = defaultdict[str, set[str]](set), []
        for name, edit in (AUGMENTED | RESAVED).items():
            matches = find_matches(originals | copies_of(copied, edit))
            wrong["lost"] |= mixed_up(matches.copies)
            wrong["joined"] |= mixed_up(matches.look_alikes, SHOT_TWICE)
            as_copies = f" ({len(with_their_copy(matches.copies)) / len(copied):.0%})" * (name in RESAVED)
            cells.append(f"{found(matches) / len(copied):.1%}{as_copies}")
        print("|", " | ".join([look, *(str(len(eyes)) for eyes in wrong.values()), *cells]), "|")
        if wrong["joined"]:
            print("Joined:", *sorted(wrong["joined"]))


def strangers(originals: dict[str, Marks], count: int) -> dict[str, Marks]:
    """Signatures that share anatomy as real ones do, made of altered parts of the real ones."""
    random = np.random.default_rng(0)
    real = np.frombuffer(b"".join(marks.signature for marks in originals.values()), SIGNATURE)
    keypoints, spread = real["keypoints"].ravel(), real["format_1_pattern"].std(axis=0)
    crowd: dict[str, Marks] = {}
    while len(crowd) < count:
        rows = real[random.integers(len(real), size=1000)]
        own = random.integers(256, size=rows["thumbnail"].shape, dtype=np.uint8)
        rows["thumbnail"] = np.where(random.random(own.shape, np.float32) < 0.2, rows["thumbnail"], own)
        unlike = random.standard_normal(rows["format_1_pattern"].shape, np.float32) * spread
        rows["format_1_pattern"] = np.clip(0.58 * rows["format_1_pattern"] + 0.82 * unlike, -127, 127)
        rows["keypoints"] = keypoints[random.integers(len(keypoints), size=rows["keypoints"].shape)]
        noise = random.integers(2**64, size=(2, *rows["keypoints"]["code"].shape), dtype=np.uint64)
        rows["keypoints"]["code"] ^= noise[0] & noise[1]  # a quarter of the bits
        crowd |= {f"stranger {n}": Marks(str(n), row.tobytes()) for n, row in enumerate(rows, len(crowd))}
    return crowd


def print_growth(photos: dict[str, Pixels], counts: Sequence[int], every: int) -> None:
    originals = {name: marks_of(photo, 92) for name, photo in photos.items()}
    copies = copies_of(dict(list(photos.items())[::every]), AUGMENTED["all at once"])
    photos.clear()  # or they would count as the search's memory
    for count in counts:
        crowd = originals | copies | strangers(originals, count)
        start = time.process_time()
        matches = find_matches(crowd)
        print(
            f"Among {count:,} others: {time.process_time() - start:.1f} s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB at most, "
            f"{found(matches) / len(copies):.1%} found, "
            f"{len(mixed_up(matches.look_alikes, SHOT_TWICE))} eyes joined",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["Training", "Testing"], default="Set")
    parser.add_argument("--look", choices=list(LOOKS), nargs="+", default=list(LOOKS))
    parser.add_argument("--every", type=int, default=1, help="make copies of every Nth photo")
    parser.add_argument("--crowd", type=int, nargs="+", help="time the search among this many strangers")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    eyes = idrid(arguments.data, arguments.part)
    if arguments.crowd:
        print_growth(eyes, arguments.crowd, arguments.every)
    else:
        print_table(eyes, arguments.look, arguments.every)
