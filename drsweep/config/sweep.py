"""A sweep, checked from end to end before any data is touched."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from drsweep.config.bundled import find_file
from drsweep.config.changes import read_assignment, with_changes
from drsweep.config.hub_axes import HubChoices, changes_hub, check_no_hub_range, hub_changes_of, hub_keys_of
from drsweep.config.hub_file import locate_hub
from drsweep.config.parse import OptionError, fields_of, parse
from drsweep.config.sweep_file import parse_sweep_document, read_sweep_document
from drsweep.errors import InputError, located, suggest
from drsweep.hub.spec import HubSpec
from drsweep.metrics import COSTS, available_metrics
from drsweep.options import Changes, Config, Json, limits_of, resolved
from drsweep.plugins.check import check_plugins
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.hubs import check_steps
from drsweep.search.ablation import Ablation
from drsweep.search.axes import label, parse_axes
from drsweep.search.grid import Grid
from drsweep.search.ladder import Ladder
from drsweep.search.strategy import MAX_TRIALS, Example, Space, Strategy
from drsweep.store import open_store
from drsweep.store.hubs import HubRecord, why_no_choice
from drsweep.store.plugins import Plugin
from drsweep.training.config import RunConfig
from drsweep.training.own_metrics import Metric

_LARGEST_HUB = int(limits_of(fields_of(HubSpec)["size"][1])["le"])
SMOKE_TRIALS = 3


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
    store: str | None = None
    """Where a hub's fingerprint is looked up."""


@Discovery.ending()
def load_sweep(typed: Request) -> "Sweep":
    path = find_file(typed.sweep, "search_spaces")
    hub = None if typed.hub is None else _as_in_a_sweep_file(typed.hub)
    document, plugins = read_sweep_document(path, typed.overrides, hub)
    if type(document.get("hub")) is int:  # a fingerprint may be all digits
        document["hub"] = str(document["hub"])
    if typed.name is not None:
        document["name"] = typed.name
    with located(path):
        sweep = Sweep(typed, path, document, plugins)
        _check_none_is_overruled(sweep)
        _check_rows_are_fixed(sweep.strategy, sweep.space, sweep.hubs)
    if plugins:
        sweep.check_hub_steps()
        check_plugins(
            (sweep.run_config(config), sweep.hubs[sweep.hub_of(config)].classes) for config in sweep.examples
        )
        sweep = Sweep(typed, path, document, plugins)  # its hubs must hold the classes of the final copies
    return sweep


def _as_in_a_sweep_file(hub: str) -> str:
    """Return --hub with its path in full, as that starts from the working folder and not the file's."""
    with located("--hub"):
        found = locate_hub(hub)
    if isinstance(found, Path):
        return hub if found.stem == hub else str(found.resolve())
    return found or hub


def _check_none_is_overruled(sweep: "Sweep") -> None:
    """Refuse a change to the base of a grid's axis, which would do nothing, as no trial uses it."""
    if not isinstance(sweep.strategy, Grid):
        return
    keys = [read_assignment(text)[0] for text in sweep.typed.overrides]
    changed = {key.removeprefix("base.") for key in keys if key.startswith("base.")}
    changed |= {key for key in keys if key.startswith("hub.")}
    changed |= {"hub"} if sweep.typed.hub else set()
    if overruled := changed & parse_axes(sweep.strategy.axes).keys():
        key = min(overruled)
        raise InputError(f'"{key}" is an axis of this grid. Change that, with --set search.axes.{key}=[...].')


class Sweep:
    """A config here is resolved JSON: a `RunConfig` with every default written out, and its hub's name.

    Where the sweep varies keys of the hub, `hub` is a block that holds them: `{name: idrid, recipe: graham}`.
    """

    def __init__(self, typed: Request, path: Path, document: Json, plugins: list[Plugin]) -> None:
        self.typed, self.path, self.document, self.smoke = typed, path, document, typed.smoke
        self.hub_overrides = [
            text.removeprefix("hub.") for text in typed.overrides if text.startswith("hub.")
        ]
        self.plugins = plugins
        check_no_hub_range(document.get("search"))
        self.file = parse_sweep_document(document)
        self.name, self.strategy = self.file.name, self.file.search
        self._choices = HubChoices(
            path.parent,
            self.hub_overrides,
            hub_keys_of(self.strategy),
            open_store(typed.store) if typed.store else None,
            self._largest_image_size(),
            self.file.folds,
            self.smoke,
        )
        with located("hub"):
            hub = self._choices.entry_for(self.file.hub)
        side, stored = self.file.base.image_size, self._choices.at(hub).spec.size
        side = self.file.native_size.side(side, stored) if self.file.native_size else side
        with located("base"):
            base = self.resolve({"hub": hub, **resolved(self._base_with_objectives()), "image_size": side})
        examples = list(self._examples(hub))
        others = self._checked(base, examples)
        self.placed_examples = [(each.place, config) for each, config in zip(examples, others, strict=True)]
        """The examples other than the base, each after the place in the file that gives it."""
        # A grid never runs its base, whose hub may be no combination of the axes and need not be built.
        self.base = others[0] if self._choices.keys and isinstance(self.strategy, Grid) else base
        self.examples = [self.base, *others]
        choices = [self._choices.at(config["hub"]) for config in self.examples]
        self._hub_entries = {choice.title: choice.entry for choice in choices}
        self.hubs: dict[str, HubSpec] = {choice.title: choice.spec for choice in choices}
        """Every hub that a trial may need, by the name that `hub_of` gives."""
        self.stored_hubs: dict[str, HubRecord] = {each.title: each.record for each in choices if each.record}
        """Those that were named by their fingerprint. They are used as they are."""
        with located("objective"):
            objectives = self._checked_objectives()
        self.space = Space(base, self.file.seeds[: 1 if self.smoke else None], objectives, self.change)

    @property
    def notes(self) -> list[str]:
        """What was inferred: the hub file of each folder, and an `image_size` that follows the hub."""
        notes, name = self._choices.inferred_files, self.hub_of(self.base)
        if self.file.native_size and not self.smoke and self.hubs[name].size < self.file.base.image_size:
            side = self.space.base["image_size"]
            notes.append(f"image_size is {side}, as hub {name} has photos of {self.hubs[name].size} px.")
        return notes

    def check_hub_steps(self) -> None:
        """Try the recipe steps that plug-ins supply. A submitted job gets plug-ins that have been tried."""
        for choice in self._choices:
            if Discovery.current:
                check_steps(Discovery.current, choice.spec, choice.file.folder)

    def hub_of(self, config: Config) -> str:
        """The config's key in `hubs`. A trial of an earlier launch may give one that is not there."""
        titles = (title for title, entry in self._hub_entries.items() if entry == config["hub"])
        return next(titles, label(config["hub"]))

    def on_hub(self, config: Config, name: str) -> Config:
        """The config, moved to the hub of that key in `hubs`."""
        return {**config, "hub": self._hub_entries[name]}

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

    def run_config(self, config: Mapping[str, Any]) -> RunConfig:
        """Parse a config. Raises OptionError for values that are each allowed, but do not go together."""
        run_config = parse(RunConfig, {key: value for key, value in config.items() if key != "hub"})
        try:
            run_config.check(self._choices.at(config["hub"]).spec.classes)
        except ValueError as error:
            raise OptionError("", str(error)) from None
        return _miniature(run_config) if self.smoke else run_config

    def resolve(self, config: Mapping[str, Any]) -> Config:
        return cast(Config, {"hub": config["hub"], **resolved(self.run_config(config))})

    def change(self, config: Config, changes: Changes) -> Config:
        changed = self._with_changes(config, changes)
        with suppress(OptionError):  # it stays as it is, and its trial is recorded as infeasible
            return self.resolve(changed)
        return cast(Config, changed)

    def _with_changes(self, config: Config, changes: Changes) -> Json:
        on_hub = {key: value for key, value in changes.items() if changes_hub(key)}
        others = {key: value for key, value in changes.items() if key not in on_hub}
        hub = self._choices.changed(config["hub"], on_hub) if on_hub else config["hub"]
        return with_changes(RunConfig, {**config, "hub": hub}, others)

    def _largest_image_size(self) -> int:
        changes = [example.changes for example in self.strategy.examples()]
        sizes = [each["image_size"] for each in changes if isinstance(each.get("image_size"), int | float)]
        return int(min(max([self.file.base.image_size, *sizes]), _LARGEST_HUB))

    def _examples(self, hub: str | Json) -> Iterator[Example]:
        """The strategy's examples, on exactly the hubs that its trials can reach."""
        examples = list(self.strategy.examples())
        if not self._choices.keys:
            yield from examples
            return
        on_hubs = hub_changes_of(self.strategy, self._choices, hub)
        yield from on_hubs
        start = on_hubs[0].changes if isinstance(self.strategy, Grid) else {}
        for place, changes in examples:
            if not any(map(changes_hub, changes)):
                yield Example(place, start | changes)

    def _checked(self, base: Config, unchecked: Iterable[Example]) -> list[Config]:
        examples = []
        for place, changes in unchecked:
            with located(place):
                try:
                    examples.append(self.resolve(self._with_changes(base, changes)))
                except OptionError as error:
                    names_its_place = error.problem.startswith(f'{error.place} "')
                    raise InputError(error.problem if names_its_place else str(error)) from None
        return examples

    def _base_with_objectives(self) -> RunConfig:
        """Return the base with the plug-in metrics among the objectives, so every run computes them."""
        base, written = self.file.base, self.file.objective or ()
        names = dict.fromkeys(name.lower() for name in ((written,) if isinstance(written, str) else written))
        missing = (
            name for name in names if name in Metric.registry.keys() - {each.name for each in base.metrics}
        )
        return replace(base, metrics=(*base.metrics, *(parse(Metric, name) for name in missing)))

    def _checked_objectives(self) -> tuple[str, ...]:
        offered = [available_metrics(spec.classes) for spec in self.hubs.values()]
        metrics = [metric for metric in offered[0] if all(metric in others for others in offered)]
        own = [[metric["name"] for metric in cast(Json, config)["metrics"]] for config in self.examples]
        metrics += [metric for metric in own[0] if all(metric in others for others in own)]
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


def _miniature(config: RunConfig) -> RunConfig:
    """Return what `--smoke` makes of a config: the same kind of run, small enough to take seconds."""
    side = min(config.image_size, 64)
    return replace(
        config,
        model=config.model.miniature(),
        image_size=side,
        epochs=min(config.epochs, 2),
        batch_size=min(config.batch_size, 16 if side > 32 else 64),  # a large model pays for each step
        micro_batch=None,
        init_from=None,
    )


def _check_rows_are_fixed(strategy: Strategy, space: Space, hubs: Mapping[str, HubSpec]) -> None:
    """Raise if a hub's folds take turns as the test set, and scores would steer the sweep."""
    for name, spec in hubs.items():
        if spec.split.rotation and (choice := _choice_by_score(strategy, space)):
            raise InputError(
                f"search: {why_no_choice(name, spec.split.rotation)}, so {choice} by test photos. Search "
                "on a hub with its own test split. Here, run an ablation, a grid, or a ladder with a `pick` "
                "in every study."
            )


def _choice_by_score(strategy: Strategy, space: Space) -> str | None:
    if strategy.confirm:
        return "`confirm` would choose its finalists"
    if isinstance(strategy, Ladder):
        return "a ladder would make its picks" if any(s.pick is None for s in strategy.studies) else None
    if not isinstance(strategy, Ablation | Grid):
        return f"the strategy {strategy.name} would choose configs"
    return "pruning would stop trials" if strategy.prunes(space) else None
