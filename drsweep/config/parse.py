"""Turning what a file holds into options, with errors that name the place and the next step."""

import dataclasses
import json
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from drsweep.errors import InputError, suggest
from drsweep.options import Component, Json, default_of, kind_of, limits_of

T = TypeVar("T")
Limits = tuple[tuple[str, Any], ...]


class OptionError(InputError):
    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"{place}: {problem}" if place else problem)
        self.place, self.problem = place, problem


def parse(options: type[T], value: object, place: str = "") -> T:
    """Build a dataclass of options, or the member of a component kind that `value` names.

    A field may be a plain type, a dataclass, a component, a tuple of those, or a union of one of those
    with plain types. A ValueError from the dataclass's `__post_init__` is reported at its place.
    """
    owner = ""
    if issubclass(options, Component):
        value = as_block(value, options.kind, place)
        options = component_named(options, value.pop("name"), place)  # type: ignore[assignment]
        owner = f'{kind_of(options)} "{options.name}"'
    if not isinstance(value, dict):
        raise OptionError(place, f"expected a block of `key: value`, got {shown(value)}.")
    fields = fields_of(cast(type, options))
    for key in value:
        if key not in fields:
            problem = f'{owner} has no option "{key}".' if owner else f'unknown key "{key}".'
            raise OptionError(place, f"{problem} {suggest(key, fields)}")
    arguments = {}
    for key, (hint, field) in fields.items():
        if key in value:
            limits = tuple(limits_of(field).items())
            arguments[key] = _parse_value(hint, limits, value[key], f"{place}.{key}" if place else key)
        elif default_of(field) is dataclasses.MISSING:
            raise OptionError(place, f'"{key}" is missing. {field.metadata.get("description", "")}'.strip())
    try:
        return options(**arguments)
    except ValueError as error:
        raise OptionError(place, str(error)) from None


def as_block(value: object, kind: str, place: str) -> Json:
    """A component in its long form: `adam` is short for `{name: adam}`."""
    if isinstance(value, str):
        return {"name": value}
    if isinstance(value, dict) and "name" in value:
        return dict(value)
    raise OptionError(place, f"expected a {kind}'s name, or a block with `name:`, got {shown(value)}.")


def component_named(kind: type[Component], name: object, place: str) -> type[Component]:
    member = kind.registry.get(str(name).lower())
    if member is None:
        raise OptionError(place, f"there is no {kind.kind} {shown(name)}. {suggest(name, kind.registry)}")
    return member


@cache
def fields_of(options: type) -> dict[str, tuple[Any, dataclasses.Field[Any]]]:
    hints = get_type_hints(options)
    return {field.name: (hints[field.name], field) for field in dataclasses.fields(options)}


def options_in(hint: Any) -> type | None:
    """The dataclass or component kind that a field holds, alone or as one side of a union."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return next(filter(_is_options, members), None)


def shown(value: object) -> str:
    text = "nothing" if value is None else json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _parse_value(hint: Any, limits: Limits, value: object, place: str) -> Any:
    if _is_options(hint):
        return parse(hint, value, place)
    origin, members = get_origin(hint), get_args(hint)
    if origin is tuple and _holds_options(hint):
        if not isinstance(value, list | tuple):
            raise OptionError(place, f"expected a list, got {shown(value)}. Put it in [brackets].")
        _parse_plain(list[Any], limits, [None] * len(value), place)
        return tuple(_parse_value(members[0], (), item, f"{place}[{i}]") for i, item in enumerate(value))
    if origin in (Union, UnionType) and _holds_options(hint):
        return _parse_value(_member_for(members, value), limits, value, place)
    return _parse_plain(hint, limits, value, place)


def _member_for(members: tuple[Any, ...], value: object) -> Any:
    """The member of a union that the value's shape asks for."""
    if value is None and NoneType in members:
        return NoneType
    structured = next(filter(_holds_options, members))
    plain = [member for member in members if member is not NoneType and not _holds_options(member)]
    return structured if isinstance(value, dict | list) or not plain else plain[0]


def _is_options(hint: Any) -> bool:
    return isinstance(hint, type) and (dataclasses.is_dataclass(hint) or issubclass(hint, Component))


def _holds_options(hint: Any) -> bool:
    return _is_options(hint) or any(map(_holds_options, get_args(hint)))


def _parse_plain(hint: Any, limits: Limits, value: object, place: str) -> Any:
    if get_origin(hint) is Literal and isinstance(value, str):
        words = {str(word).lower(): word for word in get_args(hint)}
        if value.lower() not in words:
            raise OptionError(place, f"{shown(value)} is not allowed. {suggest(value, words)}")
        return words[value.lower()]
    if isinstance(value, float) and value.is_integer() and int in (hint, *get_args(hint)):
        value = int(value)  # 1e3 epochs
    try:
        # As JSON, so that strict mode takes a list for a tuple but still refuses "3" or true for a number.
        return _adapter(hint, limits).validate_json(json.dumps(value, allow_nan=False), strict=True)
    except ValidationError as error:
        wanted = dict.fromkeys(_as_demand(problem["msg"]) for problem in error.errors())
        raise OptionError(place, f"must {', or '.join(wanted)}, got {shown(value)}.") from None
    except (TypeError, ValueError):
        raise OptionError(place, f"must be text, a finite number or a list, got {shown(value)}.") from None


def _as_demand(message: str) -> str:
    demand = message.partition("should ")[2] or f"be valid ({message})"
    return demand.replace("valid array", "list").replace("valid ", "").replace("a integer", "an integer")


@cache
def _adapter(hint: Any, limits: Limits) -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[hint, Field(**dict(limits))])
