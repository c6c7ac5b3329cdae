"""Applying `{dotted key: value}` to a config, as axes, variants and --set do."""

from typing import Any

from drsweep.config.parse import as_block, component_named, fields_of, options_in
from drsweep.options import Component, Json, default_of, resolved


def with_changes(options: type, block: Json, changes: Json) -> Json:
    """The changed block, unvalidated. Whole blocks change before the keys inside them."""
    for key in sorted(changes, key=lambda key: key.removesuffix(".name")):
        block = _assign(options, block, key.removesuffix(".name").split("."), changes[key])
    return block


def _assign(options: type, block: Json, keys: list[str], value: Any) -> Json:
    key, *rest = keys
    hint, field = fields_of(options).get(key, (None, None))
    inner = options_in(hint)
    if inner is None or field is None:
        for part in reversed(rest):  # a mistake, which parsing will name
            value = {part: value}
        return {**block, key: value}
    current = block.get(key, resolved(default_of(field)))
    if issubclass(inner, Component) and current is not None:
        current = as_block(current, inner.kind, key)
        if not rest:
            return {**block, key: _choose(inner, current, value, key)}
        inner = component_named(inner, current["name"], key)
    current = current if isinstance(current, dict) else {}
    if rest:
        return {**block, key: _assign(inner, current, rest, value)}
    return {**block, key: {**current, **value} if isinstance(value, dict) else value}


def _choose(kind: type[Component], current: Json, value: Any, place: str) -> Any:
    """Another component starts from its own defaults, but for the options that its whole kind shares."""
    if value is None:
        return None
    chosen = (
        {"name": current["name"], **value} if isinstance(value, dict) else as_block(value, kind.kind, place)
    )
    if component_named(kind, chosen["name"], place) is component_named(kind, current["name"], place):
        return {**current, **chosen}
    shared = getattr(kind, "__dataclass_fields__", {})
    return {key: item for key, item in current.items() if key in shared} | chosen
