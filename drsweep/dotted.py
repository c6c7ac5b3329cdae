"""Dotted keys of nested configs, and which of them tell configs apart."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_OFF = {"optimizer.layer_decay": 1}
"""The value at which an option does nothing, where that is not zero or empty."""


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys. A component's name stands under the component's own key, as in `optimizer`."""
    flat = {}
    for key, value in config.items():
        if not isinstance(value, Mapping):
            flat[key] = value
            continue
        for inner, item in flatten(value).items():
            flat[key if inner == "name" else f"{key}.{inner}"] = item
    return flat


def varying(configs: Iterable[Mapping[str, Any]]) -> list[str]:
    """The dotted keys that differ between the configs, with each component's keys together.

    An option that only comes with its component, such as SGD's momentum, is no axis of its own. Nor is one
    that an earlier version lacked, while it is switched off.
    """
    values: dict[str, list[str]] = {}
    flats = [flatten(config) for config in configs]
    for flat in flats:
        for key, value in flat.items():
            values.setdefault(key, []).append(repr(value))
    differing = {key for key, seen in values.items() if len(set(seen)) > 1}
    sometimes = {key for key, seen in values.items() if len(seen) < len(flats)}
    blocks = {key.rpartition(".")[0] for key in values}
    switched_on = {key for flat in flats for key, value in flat.items() if (value or 0) != _OFF.get(key, 0)}
    sometimes &= switched_on | blocks
    explained = differing | sometimes
    differing |= {key for key in sometimes if not any(key.startswith(f"{other}.") for other in explained)}
    groups = list(dict.fromkeys(key.partition(".")[0] for key in values))
    keys = [key for key in values if key in differing]
    return sorted(keys, key=lambda key: groups.index(key.partition(".")[0]))


def short_names(keys: Sequence[str]) -> list[str]:
    """`model.kernel` becomes `kernel`, unless another of the keys ends in the same way."""
    ends = [key.rpartition(".")[2] for key in keys]
    counts = Counter(ends)
    return [end if counts[end] == 1 else key for key, end in zip(keys, ends, strict=True)]


def value_text(value: object) -> str:
    """An option's value as a table shows it: as in YAML, and a drawn number to four significant digits."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings_text(config: Mapping[str, Any], axes: Sequence[str]) -> str:
    """The config's values of those axes, as in `kernel=3 lr=0.001`."""
    flat, named = flatten(config), zip(axes, short_names(axes), strict=True)
    return " ".join(f"{name}={value_text(flat[axis])}" for axis, name in named if axis in flat)
