"""An audit's findings in words, for the terminal and the page. "None" is said only of what was checked."""

from collections import Counter
from typing import NamedTuple

from drsweep.options import Json
from drsweep.store.hubs import Rotation

_FOLDS: dict[Rotation | None, str] = {
    None: "train and val hold the same photos, and a run uses each in one of them",
    "each": "train, val and test hold the same photos, and a run uses each in one of them",
    "source": "each is tested on one whole source, and trains and validates on the other sources",
}


class Verdict(NamedTuple):
    title: str
    text: str
    """The count, `none` or `cannot tell`, and what qualifies it."""
    is_complete: bool
    """Whether the check covered every photo."""


def verdicts(report: Json) -> dict[str, Verdict]:
    """Return a verdict for each list of the report, by its key. Those of `leaks` start with `leaks.`."""
    leaks, photos = report["leaks"], report["photos"]
    reasons = Counter(item["reason"].partition(":")[0] for item in report["rejected"])
    rejected = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
    by_checksum = report["photos_not_compared"]
    no_pixels = f"{by_checksum:,} of {photos:,} photos are too small or plain to compare" * bool(by_checksum)
    if report["is_outdated"]:
        by_checksum, no_pixels = photos, "only the older checks of version 0.1.0 were made"
    unknown = report["photos_without_patient"]
    no_patient = f"{unknown:,} of {photos:,} photos name no patient" if unknown else ""
    found = {
        "duplicates": _of_copies("Groups of duplicates", report["duplicates"], no_pixels),
        "look_alikes": _of_part(
            "Groups of look-alikes", report["look_alikes"], by_checksum, photos, no_pixels
        ),
        "rejected": Verdict("Rejected", _counted(report["rejected"], "none", rejected), True),
    }
    if len({row["split"] for row in report["counts"]}) < 2:
        text = "cannot tell, as the folder has no split yet. `drsweep prepare` makes one that can be audited"
        return found | {"leaks.photos": Verdict("Photos in two splits", text, False)}
    return found | {
        "leaks.photos": _of_copies("Photos in two splits", leaks["photos"], no_pixels, _in_training(report)),
        "leaks.look_alikes": _of_part(
            "Look-alikes in two splits", leaks["look_alikes"], by_checksum, photos, no_pixels
        ),
        "leaks.patients": _of_part(
            "Patients in two splits", leaks["patients"] or [], unknown, photos, no_patient
        ),
    }


def totals(report: Json) -> str:
    return (
        f"{report['listed']:,} photos = {report['photos']:,} in use + {len(report['rejected']):,} rejected"
        f" + {report['undersampled']:,} undersampled"
    )


def _in_training(report: Json) -> str:
    shares = [
        f"{report[f'{split}_photos_in_training']:,} of {report[f'{split}_photos']:,} {split} photos"
        for split in ("validation", "test")
        if report[f"{split}_photos"]
    ]
    return f"{' and '.join(shares)} occur in training" if report["rows"]["train"] else ""


def _of_copies(title: str, groups: list[str], gap: str, remark: str = "") -> Verdict:
    """Word a finding on copies. Identical files are found even among photos that were not compared."""
    nothing = "no identical files" if gap else "none"
    return Verdict(
        title, _counted(groups, nothing, remark, gap and f"cannot tell for other copies, as {gap}"), not gap
    )


def _of_part(title: str, groups: list[str], unchecked: int, photos: int, gap: str) -> Verdict:
    if gap and unchecked == photos and not groups:
        return Verdict(title, f"cannot tell, as {gap}", False)
    nothing = f"none among {photos - unchecked:,} photos" if gap else "none"
    return Verdict(title, _counted(groups, nothing, gap and f"cannot tell for all, as {gap}"), not gap)


def _counted(items: list[str], nothing: str, *remarks: str) -> str:
    remark = "; ".join(filter(None, remarks))
    return (f"{len(items):,}" if items else nothing) + (f" ({remark})" if remark else "")


def cautions(synthetic: bool, leaky: bool, folds: int | None, rotation: Rotation | None) -> list[str]:
    """Return what anyone who reads a hub's figures must be told."""
    return [
        *["Synthetic photos: scores on them say nothing about real eyes."] * synthetic,
        *["Leaky: split after augmenting, so test images are variants of training photos."] * leaky,
        *[f"{folds} folds: {_FOLDS[rotation]}."] * bool(folds),
    ]


def audit_cautions(report: Json) -> list[str]:
    hub = report["hub"]
    return [
        *(cautions(hub["synthetic"], hub["leaky"], hub["folds"], hub["rotation"]) if hub else ()),
        *report["remarks"],
    ]
