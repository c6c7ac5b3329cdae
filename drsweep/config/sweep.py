"""A sweep, checked from end to end before any data is touched."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from drsweep.config.bundled import find_file
from drsweep.config.changes import with_changes
from drsweep.config.hub_file import load_hub_file
from drsweep.config.overrides import read_assignment
from drsweep.config.parse import OptionError, parse, shown
from drsweep.config.plugin_check import check_plugins
from drsweep.config.smoke import SMOKE_TRIALS, miniature
from drsweep.config.sweep_file import parse_sweep_document, read_sweep_document
from drsweep.errors import InputError, located, suggest
from drsweep.hub.spec import HubSpec, smoke_version
from drsweep.metrics import COSTS, available_metrics
from drsweep.options import Json, resolved
from drsweep.search.axes import parse_axes
from drsweep.search.grid import Grid
from drsweep.search.strategy import MAX_TRIALS, Space
from drsweep.store.plugins import Plugin
from drsweep.training.config import RunConfig


@dataclass(frozen=True)
class Request:
    """A sweep as the user asked for it."""

    sweep: str
    overrides: tuple[str, ...] = ()
    """`--set`. Keys that start with `hub.` change the hub file."""
    hub: str | None = None
    name: str | None = None
    smoke: bool = False
    submitted_as: str | None = None
    """In a job, the command that submitted it."""


def load_sweep(typed: Request) -> "Sweep":
    path = find_file(typed.sweep, "search_spaces")
    document, plugins = read_sweep_document(
        path, [text for text in typed.overrides if not text.startswith("hub.")]
    )
    if typed.hub is not None:
        with located("--hub"):  # a path typed in the shell starts from the working folder, not the file's
            found = find_file(typed.hub, "preprocessing_jobs")
        document["hub"] = typed.hub if found.stem == typed.hub else str(found.resolve())
    if typed.name is not None:
        document["name"] = typed.name
    with located(path):
        sweep = Sweep(typed, path, document, plugins)
        _check_none_is_overruled(sweep)
    if plugins:
        check_plugins(
            (sweep.run_config(config), sweep.hubs[config["hub"]].classes) for config in sweep.examples
        )
    return sweep


def _check_none_is_overruled(sweep: "Sweep") -> None:
    """A grid never runs its base, so changing the base of one of its axes would do nothing."""
    if not isinstance(sweep.strategy, Grid):
        return
    keys = [read_assignment(text)[0] for text in sweep.typed.overrides]
    changed = {key.removeprefix("base.") for key in keys if key.startswith("base.")}
    changed |= {"hub"} if sweep.typed.hub else set()
    if overruled := changed & parse_axes(sweep.strategy.axes).keys():
        key = min(overruled)
        raise InputError(f'"{key}" is an axis of this grid. Change that, with --set search.axes.{key}=[...].')


class Sweep:
    """A config here is resolved JSON: a `RunConfig` with every default written out, and its hub's name."""

    def __init__(self, typed: Request, path: Path, document: Json, plugins: list[Plugin]) -> None:
        self.typed, self.path, self.document, self.smoke = typed, path, document, typed.smoke
        self.hub_overrides = [
            text.removeprefix("hub.") for text in typed.overrides if text.startswith("hub.")
        ]
        self.plugins = plugins
        self.file = parse_sweep_document(document)
        self.name, self.strategy = self.file.name, self.file.search
        self.hubs: dict[str, HubSpec] = {}
        self._hub_names: dict[str, str] = {}
        with located("hub"):
            hub = self._hub_name(self.file.hub)
        with located("base"):
            self.base = self.resolve({"hub": hub, **resolved(self.file.base)})
        self.examples = [self.base, *self._checked_examples()]
        with located("objective"):
            objectives = self._checked_objectives()
        self.space = Space(self.base, self.file.seeds[: 1 if self.smoke else None], objectives, self.change)

    @property
    def trial_limit(self) -> int:
        return min(self.strategy.trials or MAX_TRIALS, SMOKE_TRIALS if self.smoke else MAX_TRIALS)

    @cached_property
    def search_trials(self) -> int:
        """How many the search is expected to run, before any confirmation."""
        return min(self.strategy.size(self.space), self.trial_limit)

    @property
    def planned_trials(self) -> int:
        confirm = self.strategy.confirm
        return self.search_trials + (min(confirm.top, self.search_trials) if confirm else 0)

    def run_config(self, config: Json) -> RunConfig:
        """Raises OptionError for values that are each allowed, but do not go together."""
        run_config = parse(RunConfig, {key: value for key, value in config.items() if key != "hub"})
        try:
            run_config.check(self.hubs[config["hub"]].classes)
        except ValueError as error:
            raise OptionError("", str(error)) from None
        return miniature(run_config) if self.smoke else run_config

    def resolve(self, config: Json) -> Json:
        return {"hub": config["hub"], **resolved(self.run_config(config))}

    def change(self, config: Json, changes: Json) -> Json:
        changed = self._with_changes(config, changes)
        with suppress(OptionError):  # it stays as it is, and its trial is recorded as infeasible
            return self.resolve(changed)
        return changed

    def _with_changes(self, config: Json, changes: Json) -> Json:
        if "hub" in changes:
            changes = {**changes, "hub": self._hub_name(changes["hub"])}
        return with_changes(RunConfig, config, changes)

    def _hub_name(self, reference: object) -> str:
        if not isinstance(reference, str):
            raise InputError(f"expected a hub's name or path, got {shown(reference)}.")
        if reference not in self._hub_names:
            spec = load_hub_file(reference, self.path.parent, self.hub_overrides)
            spec = smoke_version(spec) if self.smoke else spec
            if self.hubs.setdefault(spec.name, spec) != spec:
                raise InputError(f'two different hubs are named "{spec.name}". Give one another `name:`.')
            self._hub_names[reference] = spec.name
        return self._hub_names[reference]

    def _checked_examples(self) -> list[Json]:
        examples = []
        for place, changes in self.strategy.examples():
            with located(place):
                try:
                    examples.append(self.resolve(self._with_changes(self.base, changes)))
                except OptionError as error:
                    names_its_place = error.problem.startswith(f'{error.place} "')
                    raise InputError(error.problem if names_its_place else str(error)) from None
        return examples

    def _checked_objectives(self) -> tuple[str, ...]:
        offered = [available_metrics(spec.classes) for spec in self.hubs.values()]
        metrics = [metric for metric in offered[0] if all(metric in others for others in offered)]
        written = self.file.objective or ("qwk" if "qwk" in metrics else "accuracy")
        objectives = tuple(name.lower() for name in ((written,) if isinstance(written, str) else written))
        for name in objectives:
            if name not in (known := [*metrics, *COSTS]):
                raise InputError(f'this hub\'s classes have no metric "{name}". {suggest(name, known)}')
        if objectives[0] not in metrics or len(set(objectives)) < len(objectives):
            raise InputError(
                "list each once, and start with a metric, which picks the epoch: [qwk, parameters]."
            )
        return objectives
