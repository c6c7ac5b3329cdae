"""`--set key=value`: changing a file from the command line."""

from collections.abc import Iterable
from copy import deepcopy

from drsweep.config.yaml_file import MAX_DEPTH, parse_yaml
from drsweep.errors import InputError, located
from drsweep.options import Json

# Blocks whose own keys hold dots: in `search.axes.model.kernel` the last key is `model.kernel`.
_DOTTED_KEYS = {"axes"}


def apply_overrides(document: Json, assignments: Iterable[str]) -> Json:
    document = deepcopy(document)
    for assignment in assignments:
        with located(f"--set {assignment[:80]}"):
            path, equals, text = assignment.partition("=")
            keys = path.strip().split(".")
            if not equals or not all(keys) or len(keys) > MAX_DEPTH:
                raise InputError("expected a dotted key and a value, as in --set base.epochs=5.")
            _assign(document, keys, parse_yaml(text))
    return document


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
    block[key] = inner = dict(inner or {})  # a copy, as a YAML alias may share the block
    _assign(inner, [".".join(rest)] if key in _DOTTED_KEYS else rest, value)
