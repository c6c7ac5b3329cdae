"""What stands under `axes`: choices, ranges, and blocks that hold more of them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from drsweep.options import Json
from drsweep.search.strategy import MAX_TRIALS, Example


class Fixed(NamedTuple):
    value: Any


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None


@dataclass(frozen=True)
class Choice:
    options: dict[str, "Axis"]
    """By label."""


@dataclass(frozen=True)
class Block:
    """A choice such as `{name: focal, gamma: [1, 2]}`, whose axes exist only under that choice."""

    axes: dict[str, "Axis"]


Axis = Fixed | Range | Choice | Block


def parse_axes(written: Json) -> dict[str, Axis]:
    """Sorted by key, so that the order in the file does not count and `model` precedes `model.kernel`."""
    axes: dict[str, Axis] = {}
    for key, value in _dotted(written):
        if key in axes:
            raise ValueError(f'axes: "{key}" is given twice. Keep one.')
        axes[key] = _parse(value, key)
    return dict(sorted(axes.items()))


def label(value: object) -> str:
    """A value as it would be typed."""
    if isinstance(value, dict) and "name" in value:
        options = ", ".join(f"{key}: {label(item)}" for key, item in value.items() if key != "name")
        return f"{value['name']} ({options})" if options else str(value["name"])
    return value if isinstance(value, str) else json.dumps(value)


def value_at(block: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        block = block.get(key) if isinstance(block, dict) else None
    return block


def count(axis: Axis) -> float:
    match axis:
        case Fixed():
            return 1
        case Range():
            return math.inf
        case Choice(options):
            return sum(map(count, options.values()))
        case Block(axes):
            return math.prod(map(count, axes.values()))


def check_listable(axes: dict[str, Axis], strategy: str, total: float) -> None:
    for key, axis in axes.items():
        if count(axis) == math.inf:
            raise ValueError(f"axes: {key}: {strategy} cannot run a range. List its values, or use optuna.")
    if total > MAX_TRIALS:
        raise ValueError(
            f"axes: {total:,} trials are more than the limit of {MAX_TRIALS:,}. Drop values, or use optuna."
        )


def check_combinable(axes: dict[str, Axis]) -> None:
    """Where all axes apply at once, `optimizer.lr` would undo the `lr` in a choice of `optimizer`."""
    for parent, axis in axes.items():
        blocks = [value for value in example_values(axis) if isinstance(value, dict)]
        if twice := {f"{parent}.{key}" for block in blocks for key in block} & axes.keys():
            raise ValueError(
                f'axes: "{min(twice)}" is an axis, and is set in a choice of "{parent}". Keep one.'
            )


def every_value(axis: Axis) -> list[Any]:
    match axis:
        case Choice(options):
            return [value for option in options.values() for value in every_value(option)]
        case Block(axes):
            return [dict(zip(axes, row, strict=True)) for row in product(*map(every_value, axes.values()))]
        case _:
            return example_values(axis)


def example_values(axis: Axis) -> list[Any]:
    """A few values that between them use every choice and both ends of every range."""
    match axis:
        case Fixed(value):
            return [value]
        case Range(low, high, _, step):
            return [low, high] if step is None else [low, low + step, high]
        case Choice(options):
            return [value for option in options.values() for value in example_values(option)]
        case Block(axes):
            inner = {key: example_values(child) for key, child in axes.items()}
            first = {key: values[0] for key, values in inner.items()}
            return [first, *({**first, key: value} for key in inner for value in inner[key][1:])]


def examples_of(axes: dict[str, Axis]) -> Iterator[Example]:
    """`model.kernel` is tried under every choice of `model`, since each must have it."""
    for key, axis in axes.items():
        for value in example_values(axis):
            for parent in parent_examples(axes, key):
                yield Example("search.axes", {**parent, key: value})


def parent_examples(axes: dict[str, Axis], key: str) -> list[Json]:
    parents = [parent for parent in axes if key.startswith(f"{parent}.")]
    return [{parent: value} for parent in parents for value in example_values(axes[parent])] or [{}]


def _dotted(written: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`model: {kernel: [1, 2]}` is `model.kernel: [1, 2]`. A null takes an axis away, for --set."""
    for key, value in written.items():
        if isinstance(value, dict) and value and not _is_range(value) and "name" not in value:
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}".removesuffix(".name"), value


def _is_range(value: Json) -> bool:
    return "low" in value or "high" in value


def _parse(value: Any, place: str) -> Axis:
    if isinstance(value, dict) and _is_range(value):
        return _parse_range(value, place)
    if isinstance(value, dict):
        return Block({key: _parse(item, f"{place}.{key}") for key, item in sorted(value.items())})
    if not isinstance(value, list):
        return Fixed(value)
    if not value:
        raise ValueError(f"axes: {place}: the list is empty. Give at least one choice, or drop the axis.")
    options: dict[str, Axis] = {}
    for item in value:
        name = label(item)
        if name in options:
            raise ValueError(f"axes: {place}: {name} is listed twice. Keep one.")
        options[name] = Fixed(item) if isinstance(item, list) else _parse(item, place)
    return Choice(options)


def _parse_range(value: Json, place: str) -> Range:
    def refuse(problem: str) -> ValueError:
        return ValueError(f"axes: {place}: {problem}")

    if unknown := value.keys() - {"low", "high", "log", "step"}:
        raise refuse(f'a range has no key "{min(unknown)}". It has low, high, log and step.')
    numbers = [value.get("low"), value.get("high"), value.get("step", 1)]
    if (
        any(type(number) not in (int, float) for number in numbers)
        or type(value.get("log", True)) is not bool
    ):
        raise refuse("a range is written {low: 1e-4, high: 1e-2, log: true}, with numbers at both ends.")
    span = Range(**value)
    if span.low >= span.high:
        raise refuse(f"the range from {span.low} to {span.high} is empty. Make low less than high.")
    if span.log and (span.low <= 0 or span.step is not None):
        raise refuse("a log range must start above 0, and takes no step.")
    if span.step is not None and not 0 < span.step <= span.high - span.low:
        raise refuse("step must be above 0 and fit between low and high.")
    return span
