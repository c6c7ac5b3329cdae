"""Options are frozen dataclasses. Components are options that a file chooses by name.

This module uses the standard library alone, so that models and the training loop can declare their
options without knowing how files are read. `drsweep.config.parse` validates against the declarations.
"""

import dataclasses
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NotRequired, TypedDict, TypeVar

Json = dict[str, Any]
"""A JSON object whose keys are not known here: a file as it was read, or a component's options."""
Changes = dict[str, Any]
"""Values by dotted key, as in `{"optimizer.lr": 0.01}`."""


class Config(TypedDict):
    """The keys of a resolved config that code reads by name. It also holds every other option of a run."""

    hub: NotRequired[str | Json]
    """A trial's hub: its name, or a block with the keys that the sweep varies. A run's config has none."""
    epochs: int
    image_size: int
    batch_size: int
    micro_batch: int | None
    init_from: str | None
    model: Json
    optimizer: Json
    schedule: Json
    loss: Json


T = TypeVar("T")
C = TypeVar("C", bound="Component")


def option(default: T, description: str, *, in_identity: bool = True, **limits: float) -> T:
    """Declare a dataclass field as an option, which a sweep file can then set or vary.

    Args:
        default: The value where a file gives none.
        description: Its line in the reference.
        in_identity: False keeps the value out of run ids. That is right only where it cannot change the
            numbers, as for a path whose content counts instead.
        limits: `ge`, `gt`, `le` and `lt` for a number, `min_length` and `max_length` for a sequence.

    Example:
        heads: int = option(4, "Attention heads.", ge=1, le=64)
    """
    metadata = {"description": description, "in_identity": in_identity, **limits}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


def required(description: str, **limits: float) -> Any:
    """Like `option`, for a field that has no default."""
    return dataclasses.field(kw_only=True, metadata={"description": description, **limits})


class Component:
    """The base of everything that a file picks with `name:`.

    `class Loss(Component, kind="loss")` starts a kind. A dataclass that derives from `Loss` joins it
    through `register`. Fields that the kind's own class declares are shared by all its members.
    """

    kind: ClassVar[str]
    registry: ClassVar[dict[str, type[Any]]]
    name: ClassVar[str]
    version: ClassVar[int | str]
    registered_by: ClassVar[tuple[str, ...]]
    """The modules that were being imported when it was registered, the innermost first."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind, cls.registry = kind, {}

    def restated_defaults(self) -> set[str]:
        """The options whose values only spell out what their defaults mean, and so stay out of run ids."""
        return set()


def register(name: str, version: int = 1) -> Callable[[type[C]], type[C]]:
    """Make a component available under `name`.

    Args:
        name: What a sweep file calls it, in lower case.
        version: Part of the id of everything made with a built-in component. It is raised whenever the same
            options would give other numbers. A plug-in needs none, as its code counts instead.

    Example:
        @register("wide")
        @dataclass(frozen=True)
        class Wide(Model):
            width: int = option(64, "Hidden units.")
    """

    def add_to_its_kind(component: type[C]) -> type[C]:
        declared = vars(component).get("__dataclass_params__")
        if not (issubclass(component, Component) and declared and declared.frozen):
            raise TypeError(
                f"{component.__name__} must be a frozen dataclass that derives from a kind such as Model, "
                "with @register above @dataclass(frozen=True)"
            )
        if name != name.lower():
            raise ValueError(f'"{name}" must be in lower case, as files may spell it in any')
        if name in component.registry:
            raise ValueError(f'there is already a {kind_of(component)} named "{name}"')
        component.name, component.version = name, version
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        component.registered_by = tuple(
            frame.f_globals.get("__name__", "") for frame in frames if frame.f_code.co_name == "<module>"
        ) or (component.__module__,)
        component.registry[name] = component
        return component

    return add_to_its_kind


def kind_of(component: type[Component] | Component) -> str:
    """Return a word such as "loss". Its `kind` attribute will not do, as an option may have that name."""
    classes = (component if isinstance(component, type) else type(component)).__mro__
    return str(next(vars(each)["kind"] for each in classes if "registry" in vars(each)))


def registered_components() -> list[type[Component]]:
    """The members of every kind."""
    classes = [Component]
    for each in classes:
        classes += [] if "registry" in vars(each) else each.__subclasses__()
    return [member for kind in classes for member in vars(kind).get("registry", {}).values()]


def components_in(options: object) -> Iterator[Component]:
    """Every component among the options, at any depth."""
    if isinstance(options, Component):
        yield options
    if dataclasses.is_dataclass(options):
        options = [getattr(options, field.name) for field in dataclasses.fields(options)]
    if isinstance(options, tuple | list | Mapping):
        for item in options.values() if isinstance(options, Mapping) else options:
            yield from components_in(item)


def default_of(field: dataclasses.Field[Any]) -> Any:
    """The field's default, or `dataclasses.MISSING`."""
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def limits_of(field: dataclasses.Field[Any]) -> dict[str, float]:
    return {key: limit for key, limit in field.metadata.items() if key not in ("description", "in_identity")}


def resolved(options: object) -> Any:
    """The options as JSON, with every default written out. Parsing it gives the options back."""
    return _as_json(options, for_identity=False)


def identity(options: object) -> Any:
    """The options as JSON for a digest. Defaults are left out, so a new option changes no digest."""
    return _as_json(options, for_identity=True)


def _as_json(value: object, for_identity: bool) -> Any:
    if isinstance(value, tuple | list):
        return [_as_json(item, for_identity) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _as_json(item, for_identity) for key, item in value.items()}
    if not dataclasses.is_dataclass(value):
        return value
    written: Json = {}
    if isinstance(value, Component):
        written["name"] = value.name
        if for_identity:
            written["version"] = value.version
    restated: set[str] = value.restated_defaults() if for_identity and isinstance(value, Component) else set()
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if for_identity and (field.name in restated or not field.metadata.get("in_identity", True)):
            continue
        if not (for_identity and item == default_of(field) and _all_first_versions(item)):
            written[field.name] = _as_json(item, for_identity)
    return written


def _all_first_versions(value: object) -> bool:
    """Whether all its components have version 1. Only then does a default stay out of a digest."""
    return all(component.version == 1 for component in components_in(value))
