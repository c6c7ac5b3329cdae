"""Changing a file or a config by dotted keys, as `--set`, axes and variants do."""

from collections.abc import Iterable
from typing import Any

from drsweep.config.parse import as_block, component_named, fields_of, options_in
from drsweep.config.yaml_file import MAX_DEPTH, parse_yaml
from drsweep.errors import InputError, located, suggest
from drsweep.options import Component, Json, default_of, resolved


def with_changes(options: type, block: Json, changes: Json) -> Json:
    """The changed block, unvalidated. Whole blocks change before the keys inside them."""
    for key in sorted(changes, key=lambda key: key.removesuffix(".name")):
        block = assigned(options, block, key.removesuffix(".name").split("."), changes[key])
    return block


def assigned(options: type | None, block: Json, keys: list[str], value: Any) -> Json:
    """Return a copy of the block with the value at those keys. `options`, if known, is what it describes."""
    key, *rest = keys
    hint, field = fields_of(options).get(key, (None, None)) if options else (None, None)
    inner = options_in(hint)
    if inner is None or field is None:
        if not rest:
            return {**block, key: value}
        plain = {"name": block[key]} if isinstance(block.get(key), str) else block.get(key)
        if not isinstance(plain, dict | None):
            raise InputError(f'"{key}" is not a block, so it has no "{rest[0]}". Set "{key}" as a whole.')
        if key == "axes" and value is None and rest[0] not in (plain or {}):
            raise InputError(
                f'there is no axis "{rest[0]}" to remove. {suggest(rest[0], map(str, plain or ()))}'
            )
        return {**block, key: assigned(None, plain or {}, rest, value)}
    current = block.get(key, resolved(default_of(field)))
    if issubclass(inner, Component) and current is not None:
        current = as_block(current, inner.kind, key)
        if not rest:
            return {**block, key: _choose(inner, current, value, key)}
        inner = component_named(inner, current["name"], key)
    current = current if isinstance(current, dict) else {}
    if rest:
        return {**block, key: assigned(inner, current, rest, value)}
    return {**block, key: {**current, **value} if isinstance(value, dict) else value}


def _choose(kind: type[Component], current: Json, value: Any, place: str) -> Any:
    """Switch or change a component. Another one keeps only the options that its whole kind shares."""
    if value is None:
        return None
    chosen = (
        {"name": current["name"], **value} if isinstance(value, dict) else as_block(value, kind.kind, place)
    )
    if component_named(kind, chosen["name"], place) is component_named(kind, current["name"], place):
        return {**current, **chosen}
    shared = getattr(kind, "__dataclass_fields__", {})
    return {key: item for key, item in current.items() if key in shared} | chosen


# Blocks whose own keys hold dots, and their depth: in `search.axes.model.kernel` one is `model.kernel`.
_DOTTED_KEYS = {"search.axes.": 2, "search.variants.": 3}


def apply_overrides(document: Json, assignments: Iterable[str]) -> Json:
    document = dict(document)
    for assignment in assignments:
        key, value = read_assignment(assignment)
        with located(f"--set {key}"):
            depth = next((depth for start, depth in _DOTTED_KEYS.items() if key.startswith(start)), -1)
            document = assigned(None, document, key.split(".", depth), value)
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
