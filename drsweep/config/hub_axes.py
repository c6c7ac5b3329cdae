"""The hubs of a sweep: those that it names, and those that its `hub.KEY` axes and variants make of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from drsweep.config.changes import read_assignment
from drsweep.config.hub_file import HubFile, in_short_form, merged, read_hub_file
from drsweep.config.parse import fields_of, shown
from drsweep.digest import digest
from drsweep.errors import InputError, located, suggest
from drsweep.hub.spec import HubSpec, smoke_version
from drsweep.options import Json, resolved
from drsweep.search.ablation import Ablation
from drsweep.search.axes import Block, count, every_value, label, parse_axes
from drsweep.search.ladder import Ladder
from drsweep.search.strategy import Example, Strategy
from drsweep.store import Store
from drsweep.store.hubs import HubRecord

MAX_HUBS = 64

HubEntry = str | Json
"""What a config holds under `hub`: a name, or a block of the name and the keys that the sweep varies."""


@dataclass(frozen=True)
class HubChoice:
    """One hub that a config may train on."""

    title: str
    """What tables call it, as in `idrid (recipe: graham)`."""
    entry: HubEntry
    spec: HubSpec
    record: HubRecord | None
    file: HubFile
    """The hub file before `changes`."""
    changes: Json


@dataclass
class HubChoices:
    """Reads each hub that a sweep names once, and applies changes of its keys."""

    folder: Path
    overrides: Sequence[str]
    keys: Sequence[str]
    """The keys of the hub file that the sweep varies."""
    store: Store | None
    image_size: int
    folds: int | None
    """How many to give a hub that has none."""
    smoke: bool
    _files: dict[str, HubFile] = field(default_factory=dict)
    _choices: dict[str, HubChoice] = field(default_factory=dict)
    _results: dict[str, HubEntry] = field(default_factory=dict)

    @property
    def inferred_files(self) -> list[str]:
        return list(dict.fromkeys(file.inferred for file in self._files.values() if file.inferred))

    def __iter__(self) -> Iterator[HubChoice]:
        return iter(self._choices.values())

    def at(self, entry: HubEntry) -> HubChoice:
        return self._choices[digest(entry)]

    def entry_for(self, reference: object) -> HubEntry:
        return self._choose(self._file(reference), {})

    def changed(self, entry: HubEntry, changes: Json) -> HubEntry:
        """Apply dotted changes to a hub. Another hub keeps the changes that were made to the one before."""
        if (asked := repr((entry, changes))) not in self._results:  # a grid asks once for each trial
            current, block = self.at(entry), _as_block(changes)
            file = self._file(block.pop("name")) if "name" in block else current.file
            self._results[asked] = self._choose(file, current.changes, block)
        return self._results[asked]

    def _file(self, reference: object) -> HubFile:
        if type(reference) is int:  # a fingerprint may be all digits
            reference = str(reference)
        if not isinstance(reference, str):
            raise InputError(f"expected a hub's name, path or fingerprint, got {shown(reference)}.")
        if reference not in self._files:
            file = read_hub_file(reference, self.folder, self.overrides, self.store, self.image_size)
            if self.folds and not file.spec.folds:
                file = self._in_folds(file, self.folds)
            for other in self._files.values():
                is_same = (other.spec, other.record) == (file.spec, file.record)
                if other.spec.name == file.spec.name and not is_same:
                    raise InputError(
                        f'two different hubs are named "{file.spec.name}". Give one another `name:` in its '
                        "hub file."
                    )
            self._files[reference] = file
        return self._files[reference]

    def _in_folds(self, file: HubFile, folds: int) -> HubFile:
        """Return the hub with folds in place of its validation split, under a name of its own."""
        keys = {read_assignment(text)[0] for text in self.overrides}
        if file.record or keys & {"split.train", "split.val"}:
            cause = "a fingerprint names a hub as it was built" if file.record else "--set gives it shares"
            raise InputError(
                f"`folds: {folds}` cannot divide this hub, as {cause}. To keep its one validation split, "
                "add --set folds=null --set 'seeds=[0, 1, 2]'."
            )
        name = _name_of_variation(file.spec.name, f"folds: {folds}")
        split: Json = {"folds": folds, "train": None, "val": None}
        if not (file.spec.split.is_left_to_sources or file.spec.split.official):
            # With no share left, the sources' own split would count.
            split["test"] = file.spec.split.shares["test"]
        return file.changed({"name": name, "split": split})

    def _choose(self, file: HubFile, *blocks: Json) -> HubEntry:
        changed = file
        for block in blocks:
            changed = changed.changed(block)
        spec, name = changed.spec, f"{file.spec.name[:58]}-smoke" if self.smoke else file.spec.name
        values = self._varied(spec)
        changes = _differences(values, self._varied(file.spec))
        entry: HubEntry = {"name": name, **values} if self.keys else name
        listed = ", ".join(f"{key}: {label(value)}" for key, value in _dotted(changes))
        if changes:  # or the name would come to stand for this variation in the store
            spec = replace(spec, name=_name_of_variation(spec.name, listed))
        choice = HubChoice(
            f"{name} ({listed})" if changes else name,
            entry,
            smoke_version(spec) if self.smoke else spec,
            None if self.smoke else file.record,
            file,
            changes,
        )
        return self._choices.setdefault(digest(entry), choice).entry

    def _varied(self, spec: HubSpec) -> Json:
        return {key: in_short_form(key, resolved(getattr(spec, key))) for key in self.keys}


def changes_hub(key: object) -> bool:
    return str(key).partition(".")[0] == "hub"


def with_hubs_replaced(value: Any, replace: Callable[[str], str], key: str = "") -> Any:
    """Return a sweep's document with each text that stands where a hub does passed through `replace`."""
    if isinstance(value, dict):
        # A ladder's study names its axis beside the values, and a hub's block has the hub under `name`.
        inherited = {"values": value.get("axis"), "pick": value.get("axis"), "name": key}
        return {
            inner: with_hubs_replaced(item, replace, str(inherited.get(inner, inner)))
            for inner, item in value.items()
        }
    if isinstance(value, list):
        return [with_hubs_replaced(item, replace, key) for item in value]
    return replace(value) if isinstance(value, str) and key.removesuffix(".name") == "hub" else value


def hubs_named_in(document: Json) -> list[str]:
    names: dict[str, str] = {}
    with_hubs_replaced(document, lambda name: names.setdefault(name, name))
    return list(names)


def hub_keys_of(strategy: Strategy) -> list[str]:
    """Return the keys of the hub file that the strategy varies, in the file's order."""
    known, varied = [key for key in fields_of(HubSpec) if key not in ("name", "plugins")], set()
    for place, changes in strategy.examples():
        for key in _as_block(changes).keys() - {"name"}:
            if key not in known:
                raise InputError(f'{place}: a hub has no key "{key}". {suggest(key, known)}')
            varied.add(key)
    return [key for key in known if key in varied]


def hub_changes_of(strategy: Strategy, choices: HubChoices, start: HubEntry) -> list[Example]:
    """Return changes to the base that between them reach every hub that a trial can."""
    if isinstance(strategy, Ladder):
        return _along_ladder(strategy, choices, start)
    if isinstance(strategy, Ablation):
        examples = [each for each in strategy.examples() if any(map(changes_hub, each.changes))]
        _check_count(len({repr(_as_block(each.changes)) for each in examples}))
        return examples
    axes = parse_axes(resolved(strategy)["axes"])
    on_hub = Block({key: axis for key, axis in axes.items() if changes_hub(key)})
    _check_count(count(on_hub))
    return [Example("search.axes", changes) for changes in every_value(on_hub)]


def check_no_hub_range(search: object) -> None:
    """Refuse a range on a hub's key, before a strategy can advise to search it with optuna."""
    axes = search.get("axes") if isinstance(search, dict) else None
    for key, value in _dotted(axes if isinstance(axes, dict) else {}, into_lists=True):
        axis, _, last = key.rpartition(".")
        is_bound = last in ("low", "high") and isinstance(value, int | float)
        if changes_hub(key) and is_bound and axis != "hub.relabel":  # whose keys are a dataset's own grades
            raise InputError(
                f"search.axes: {axis}: a hub's key cannot be a range, because every hub is built before the "
                "first trial. List its values."
            )


def _along_ladder(ladder: Ladder, choices: HubChoices, start: HubEntry) -> list[Example]:
    """Return every hub that a ladder can reach, whichever candidate each study picks."""
    examples: dict[str, Example] = {}
    incumbents = [start]
    for index, study in enumerate(ladder.studies):
        if not changes_hub(study.axis):
            continue
        place, picks = f"search.studies[{index}]", list(incumbents) if study.pick is None else []
        for incumbent in incumbents:
            for value in study.values:
                with located(place):
                    entry = choices.changed(incumbent, {study.axis: value})
                choice = choices.at(entry)
                changes = {"hub": {"name": choice.file.reference, **choice.changes}}
                examples.setdefault(choice.title, Example(place, changes))
                _check_count(len(examples))
                if study.pick in (None, value) and entry not in picks:
                    picks.append(entry)
        incumbents = picks
    return list(examples.values())


def _check_count(hubs: float) -> None:
    if hubs > MAX_HUBS:
        raise InputError(
            f"search: the values of the hub's keys combine into more than the limit of {MAX_HUBS} hubs, each "
            "of which would be built. Drop some values."
        )


def _as_block(changes: Json) -> Json:
    """Nest the changes: `{hub: idrid, hub.split.seed: 1}` gives `{name: idrid, split: {seed: 1}}`."""
    block: Json = {}
    for key in sorted(filter(changes_hub, changes)):
        value = changes[key]
        if key == "hub" and not isinstance(value, dict):
            value = {"name": value}
        for inner, item in _nested(key.split(".")[1:], value).items():
            block = merged(block, _nested(str(inner).split("."), item))
    return block


def _nested(keys: Sequence[str], value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _differences(block: Json, original: Json) -> Json:
    """Return what must be merged into `original` to give `block`."""
    return {
        key: _differences(value, old) if isinstance(value, dict) and isinstance(old, dict) else value
        for key, value in block.items()
        if value != (old := original.get(key))
    }


def _dotted(block: Json, into_lists: bool = False) -> Iterator[tuple[str, Any]]:
    for key, value in block.items():
        for item in value if into_lists and isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from ((f"{key}.{inner}", leaf) for inner, leaf in _dotted(item, into_lists))
            else:
                yield str(key), item


def _name_of_variation(name: str, changes: str) -> str:
    """Return a name like `idrid-recipe-graham`, or one with a digest if that is too long or not plain."""
    spelled = f"{name}-{re.sub('[:,] ', '-', changes)}"
    return (
        spelled if re.fullmatch(r"[\w.-]{1,58}", spelled, re.ASCII) else f"{name[:49]}-{digest(changes)[:8]}"
    )
