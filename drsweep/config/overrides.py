"""`--set key=value`: changing a file from the command line."""

from collections.abc import Iterable

from drsweep.config.yaml_file import MAX_DEPTH, parse_yaml
from drsweep.errors import InputError, located, suggest
from drsweep.options import Json

# Blocks whose own keys hold dots, and their depth: in `search.axes.model.kernel` one is `model.kernel`.
_DOTTED_KEYS = {"search.axes.": 2, "search.variants.": 3}


def apply_overrides(document: Json, assignments: Iterable[str]) -> Json:
    document = dict(document)
    for assignment in assignments:
        key, value = read_assignment(assignment)
        with located(f"--set {key}"):
            depth = next((depth for start, depth in _DOTTED_KEYS.items() if key.startswith(start)), -1)
            _assign(document, key.split(".", depth), value)
    return document


def read_assignment(assignment: str) -> tuple[str, object]:
    with located(f"--set {assignment[:80]}"):
        key, equals, text = assignment.partition("=")
        keys = key.strip().split(".")
        if not equals or not all(keys) or len(keys) > MAX_DEPTH:
            raise InputError("expected a dotted key and a value, as in --set base.epochs=5.")
        if not text.strip():  # often an unset shell variable, and `search.trials=` would lift the limit
            raise InputError("the value is missing. To take one away, write null.")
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
    if key == "axes" and value is None and rest[0] not in inner:
        raise InputError(f'there is no axis "{rest[0]}" to remove. {suggest(rest[0], map(str, inner))}')
    _assign(inner, rest, value)
