"""`--set key=value`: changing a file from the command line."""

from collections.abc import Iterable

from drsweep.config.yaml_file import MAX_DEPTH, parse_yaml
from drsweep.errors import InputError, located
from drsweep.options import Json

# Blocks whose own keys hold dots: in `search.axes.model.kernel` the last key is `model.kernel`.
_DOTTED_KEYS = {"axes"}


def apply_overrides(document: Json, assignments: Iterable[str]) -> Json:
    document = dict(document)
    for assignment in assignments:
        key, value = read_assignment(assignment)
        with located(f"--set {key}"):
            _assign(document, key.split("."), value)
    return document


def read_assignment(assignment: str) -> tuple[str, object]:
    with located(f"--set {assignment[:80]}"):
        key, equals, text = assignment.partition("=")
        keys = key.strip().split(".")
        if not equals or not all(keys) or len(keys) > MAX_DEPTH:
            raise InputError("expected a dotted key and a value, as in --set base.epochs=5.")
        return key.strip(), parse_yaml(text)


def _assign(block: Json, keys: list[str], value: object) -> None:
    key, *rest = keys
    if not rest:
        block[key] = value
        return
    inner = block.get(key)
    if isinstance(inner, str):
        inner = {"name": inner}
    elif not isinstance(inner, dict | None):
        raise InputError(f'"{key}" is not a block, so it has no "{rest[0]}". Set "{key}" as a whole.')
    block[key] = inner = dict(inner or {})  # a copy, as the caller or a YAML alias may share the block
    _assign(inner, [".".join(rest)] if key in _DOTTED_KEYS else rest, value)
