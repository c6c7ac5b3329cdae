"""The methods' sentences about the photos: where they came from, how they were split and prepared."""

from collections.abc import Iterator

from drsweep.hub.recipes import RECIPES
from drsweep.results.leaderboard.board import Row
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.report.flow import PhotoFlow
from drsweep.results.tables.wording import classes_text
from drsweep.store.hubs import HubRecord, HubSummary
from drsweep.text import counted, with_and

_STEPS = {
    "crop": "cropping to the retina",
    "shrink": "downscaling",
    "opening": "morphological opening",
    "denoise": "non-local means denoising",
    "clahe": "CLAHE",
    "green": "taking the green channel",
    "even_light": "illumination correction",
    "median": "a median filter",
    "graham": "Graham's local contrast enhancement",
}


def data(row: Row, flow: PhotoFlow | None) -> Iterator[str]:
    hub = row.entry.hub
    classes = f"{len(hub.classes)} classes ({classes_text(hub.classes.names)})"
    yield f"The {'synthetic ' * hub.synthetic}photos came from {with_and(hub.sources)}, in {classes}."
    if flow and flow.left_out:
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in flow.left_out.items())
        yield f"Of {flow.listed:,} listed photos, {flow.kept:,} were used, and the rest left out ({reasons})."
    elif flow:
        yield f"All {flow.listed:,} listed photos were used."
    for scored in (each.evaluation for each in row.external.values()):
        photos = counted(scored.photos, "synthetic photo" if scored.synthetic else "photo")
        left_out = scored.left_out + sum(scored.unused.values())
        more = f", after leaving out {left_out:,}" * bool(left_out)
        yield f"The model was also scored on {photos} of {scored.name}{more}."


def split(hub: HubSummary, record: HubRecord | None, flow: PhotoFlow | None) -> Iterator[str]:
    yield from _how_it_was_split(hub, record, flow)
    train, val, test = (sum(hub.counts[name]) for name in ("train", "val", "test"))
    if hub.rotation:
        yield f"In all, {test:,} photos were tested."
    elif hub.folds:
        yield f"There were {test:,} test photos, and {val:,} others for {hub.folds}-fold cross-validation."
    else:
        has_variants = not flow or any(part.rows > part.photos for part in flow.parts)
        included = ", with any stored variants" * has_variants
        yield f"There were {train:,} training, {val:,} validation and {test:,} test photos{included}."
    if flow and flow.without_patient:
        share = "all photos" if flow.without_patient == flow.kept else counted(flow.without_patient, "photo")
        yield f"The patient was unknown for {share}, so one person's photos may lie in different splits."
    if record and record.faults:
        yield f"A later check found {counted(len(record.faults), 'fault')} in this set of photos."


def _how_it_was_split(hub: HubSummary, record: HubRecord | None, flow: PhotoFlow | None) -> Iterator[str]:
    stated = record.spec.get("split") if record else None
    unit = "by patient where that was known"
    if flow and flow.without_patient in (0, flow.kept):
        unit = "by photo" if flow.without_patient else "by patient"
    at_random = f"at random {unit}, stratified by grade and source"
    if hub.leaky:
        yield (
            "Photos were augmented first and then split at random, so variants of one photo lie in "
            "different splits, and the scores are too high."
        )
    elif hub.rotation == "source":
        yield f"Each of the {hub.folds} sources was tested in turn, by models made from the others."
    elif hub.rotation:
        yield f"Photos were split {at_random}, into {hub.folds} folds."
        yield "Each fold was tested in turn, with another for validation and the rest for training."
    elif stated and stated.get("official"):
        yield f"The sources' own split was kept, with any missing part cut from training {unit}."
    elif stated and stated.get("official") is None and not any(map(stated.get, ("train", "val", "test"))):
        yield f"Any split of the sources' own was kept, and otherwise photos were split {at_random}."
    elif stated:
        yield f"Photos were split {at_random}."


def preprocessing(entry: Entry, record: HubRecord | None) -> Iterator[str]:
    hub, spec = entry.hub, record.spec if record else {}
    recipe = spec.get("recipe") or []
    named = {str(name): [step.name for step in steps] for name, steps in RECIPES.items()}
    steps = named.get(recipe, [recipe]) if isinstance(recipe, str) else [step["name"] for step in recipe]
    prepared = f"prepared by {with_and([_STEPS.get(name, name) for name in steps])}, then " * bool(steps)
    seen = entry.config.get("image_size", hub.size)
    resized = f", and resized to {seen} × {seen} for the model" * (seen != hub.size)
    yield f"Photos were {prepared}stored at {hub.size} × {hub.size} pixels{resized}."
    photo = "photo" if hub.leaky else "training photo"
    if balance := spec.get("balance"):
        classes = classes_text([hub.classes.names[label] for label in balance.get("grades", ())])
        among = f" among {classes}" * bool(classes)
        yield f"Each class{among} was limited to {counted(balance['cap'], photo)}."
    if variants := spec.get("augment"):
        yield f"Each {photo} was stored with {counted(len(variants), 'variant')} ({', '.join(variants)})."
