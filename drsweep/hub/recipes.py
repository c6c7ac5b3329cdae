"""Recipes: from a photo's bytes to the square image that a model sees. Pure, and free of Ray."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from drsweep.hub.imaging.pixels import Pixels, check_not_black, decode, squared
from drsweep.hub.imaging.steps import (
    Clahe,
    Crop,
    Denoise,
    EvenLight,
    Frame,
    Graham,
    Green,
    Median,
    Opening,
    RetinaStep,
    Shrink,
    Step,
)
from drsweep.options import Json

RecipeName = Literal["none", "crop", "cctnet", "green_clahe", "graham"]

RECIPES: dict[RecipeName, tuple[Step, ...]] = {
    "none": (),
    "crop": (Crop(),),
    "cctnet": (Crop(), Shrink(), Opening(), Denoise(), Clahe(clip=0.5)),
    "green_clahe": (Crop(), Shrink(), EvenLight(), Green(), Clahe(), Median()),
    "graham": (Crop(), Shrink(600), Graham()),
}


def as_built(steps: Sequence[Step], any_surround: bool) -> tuple[Step, ...]:
    """Return the steps as they ran for a stored hub. Without `any_surround`, they knew a black one alone."""
    return tuple(
        replace(step, surround="black") if isinstance(step, RetinaStep) and not any_surround else step
        for step in steps
    )


def as_exported(step: Json) -> Json:
    """Make an exported model's step ready to parse. One that names no surround was trained with `black`."""
    finds_retina = issubclass(Step.registry.get(str(step.get("name")), Step), RetinaStep)
    return {"surround": "black"} | step if finds_retina else step


def preprocess(content: bytes, steps: Sequence[Step], size: int) -> Pixels:
    """Return the `size`×`size` RGB image that a hub stores for a photo. Raises BadPhoto.

    Args:
        content: The bytes of the photo's file.
        steps: The recipe.
        size: The side of the result, in pixels.

    Example:
        image = preprocess(Path("eye.jpg").read_bytes(), spec.steps, spec.size)
    """
    return squared(after_steps(content, steps, size), size)


def after_steps(content: bytes, steps: Sequence[Step], size: int) -> Pixels:
    for pixels in stages(content, steps, size):
        last = pixels
    return last


def stages(content: bytes, steps: Sequence[Step], size: int) -> Iterator[Pixels]:
    """Yield the photo as decoded, and then after each step."""
    frame = Frame(*decode(content, _needed_side(steps, size)), final_size=size)
    check_not_black(frame.pixels)
    yield frame.pixels
    for step in steps:
        frame = step.apply(frame)
        yield frame.pixels


def _needed_side(steps: Sequence[Step], size: int) -> int | None:
    """Return how small the photo may be decoded, or None if a step works on it at full size."""
    first = next((step for step in steps if not isinstance(step, Crop)), Shrink(256))
    return max(first.longest, size) if isinstance(first, Shrink) else None
