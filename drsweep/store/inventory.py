"""What a store holds, and which of it mentions what. Files that fit no known pattern belong to nothing."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar, get_args

from drsweep.store.base import PLAIN_NAME, Damaged, MissingKey, Store
from drsweep.store.keys import deletion_mark_key, hub_key, plugin_key, run_key, spare_hub_key
from drsweep.store.records import Record
from drsweep.store.runs import RunFile, RunRecord, replacement_of
from drsweep.store.sweeps import SweepRecord, SweepState, Trial

R = TypeVar("R", bound=Record)

FOLDERS = "sweeps leases runs end-states hubs hub-index surveys pretrained features plugins jobs".split()  # noqa: SIM905

ATTEMPT = r"\d{8}T\d{6}-[0-9a-f]{8}"

_ID = "[0-9a-f]{16}"
_DIGEST = re.compile(rf"\b{_ID}(?:[0-9a-f]{{48}})?\b")
_TRIAL_REFERENCE = re.compile(rf'"({PLAIN_NAME.pattern})(?:@(\d{{1,9}}))?/(\d{{1,9}})"')
# Each file is matched by its whole name, as a user's own may lie in any of these folders.
_ATTEMPT_FILES = "|".join(map(re.escape, [*get_args(RunFile), "weights.dropped"]))
_RUN_FILES = (
    rf"(?:run|stage)\.json|{ATTEMPT}/(?:{_ATTEMPT_FILES})|evaluations/(?:tta|{_ID}(?:-tta)?)\.parquet"
)
_HUB_FILES = (
    r"(?:(?:hub|spare|pieces/\d+)\.json|photos\.parquet|contact-sheet\.png"
    r"|(?:train|val|test)/\d+-[0-9a-f]{12}\.parquet)(?:\.damaged)?"
)
_REVISION_FILES = r"(?:spare/)?(?:sweep|state|trials/\d+)\.json|evaluations/[^/]+\.json|leaderboard\.csv"
_OWNERS = {
    "run": rf"runs/({_ID})/(?:{_RUN_FILES})|end-states/{_ID}/\d+-({_ID})\.pt",
    "hub": rf"hubs/({_ID})/{_HUB_FILES}",
    "revision": rf"sweeps/({PLAIN_NAME.pattern}/[1-9]\d{{0,8}})(?:/(?:{_REVISION_FILES})|\.deleted)",
    "lease": rf"leases/({PLAIN_NAME.pattern})/\d{{6,}}\.\w+",
    "pretrained": rf"pretrained/({_ID})\.safetensors",
    "features": rf"features/({_ID})/[0-9a-f]{{8}}-\d+px/{_ID}-\d+\.(?:piece|claim\d+)",
    "plug-in": rf"plugins/({_ID})\.json|plugins/declared-files/([0-9a-f]{{64}})",
    "pointer": r"(hub-index/.+\.json|pretrained/origins/.+\.json)",
    "job file": r"jobs/files/([0-9a-f]{64})",
}


class StoreListing:
    """The sizes of a store's files, and whose they are. No file is read."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.sizes = {
            entry.key: entry.size for entries in store.map(store.entries, FOLDERS) for entry in entries
        }
        self.files: dict[str, dict[str, list[str]]] = {kind: defaultdict(list) for kind in _OWNERS}
        """The keys of each run, hub and so on, by its kind and then its id. A revision's id is `cct@2`."""
        for kind, pattern in _OWNERS.items():
            for match in filter(None, map(re.compile(pattern).fullmatch, self.sizes)):
                name = match[match.lastindex or 0]
                self.files[kind][name.replace("/", "@") if kind == "revision" else name].append(match[0])

    def size_of(self, kind: str, names: Iterable[str]) -> int:
        return sum(self.sizes[key] for name in set(names) for key in self.files[kind].get(name, ()))


@dataclass
class RevisionFiles:
    """What can be read of a revision, however damaged it is."""

    name: str
    number: int
    is_deleted: bool
    text: str = ""
    """All its records together."""
    trials: dict[int, Trial] = field(default_factory=dict)
    state: SweepState | None = None

    @property
    def has_lost_trials(self) -> bool:
        count = max(max(self.trials, default=-1) + 1, (self.state and self.state.trial_count) or 0)
        return len(self.trials) < count


class Inventory(StoreListing):
    """A listing with the records read. The listing comes first, so no record is older than its files."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        records = {run: [run_key(run)] for run in self.files["run"]}
        records |= {hub: [hub_key(hub), spare_hub_key(hub)] for hub in self.files["hub"]}
        records |= {plugin: [plugin_key(plugin)] for plugin in self.files["plug-in"]}
        wanted = [key for keys in records.values() for key in keys if key in self.sizes]
        wanted += [key for keys in self.files["revision"].values() for key in keys if key.endswith(".json")]
        wanted += self.files["pointer"]
        self._content = dict(zip(wanted, store.map(self._read, wanted), strict=True))
        self.texts = {name: self._text(keys) for name, keys in records.items()}
        """The record of each run, hub and plug-in, by its id."""
        self.runs = {run: self.record(RunRecord, run_key(run)) for run in self.files["run"]}
        """With None for one that has not finished."""
        self.revisions = {title: self._revision(title) for title in self.files["revision"]}
        self.replaced = {replacement_of(run): run for run in self.runs}

    def record(self, kind: type[R], key: str) -> R | None:
        """None if it is missing or damaged. One of a later format stops everything."""
        with suppress(Damaged):
            return kind.decode(self._content.get(key, b""), f"{self.store}/{key}")
        return None

    def pointer(self, key: str) -> dict[str, str]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self._content[key]))
        return {}

    def reached_from(self, names: Iterable[str]) -> set[str]:
        """These ids, those that their records mention, and so on. Any field counts, known or not."""
        reached, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                pending += self.mentioned_by(name)
        return reached

    def mentioned_by(self, name: str) -> set[str]:
        return (ids_in(self.texts.get(name, "")) | {self.replaced.get(name, name)}) - {name}

    def sources_of(self, revision: RevisionFiles) -> set[tuple[str, int]]:
        """The revision and the number of each trial that its `init_from` names, in a trial or in its file."""
        used = [trial.config.get("init_from") for trial in revision.trials.values()]
        named = _TRIAL_REFERENCE.findall(json.dumps([used, revision.state and revision.state.file]))
        pinned = {(name, trial) for name, number, trial in named if number}
        return {
            (f"{name}@{int(number)}" if number else self._launched_last(name), int(trial))
            for name, number, trial in named
            if number or (name, trial) not in pinned
        }

    def _launched_last(self, name: str) -> str:
        launched = {
            title: each.state.launched
            for title, each in self.revisions.items()
            if each.name == name and each.state and not each.is_deleted
        }
        return max(launched, key=launched.__getitem__, default=name)

    def _revision(self, title: str) -> RevisionFiles:
        name, _, number = title.partition("@")
        keys = self.files["revision"][title]
        revision = RevisionFiles(
            name, int(number), deletion_mark_key(name, int(number)) in keys, self._text(keys)
        )
        for key in sorted(keys, key=lambda key: key.split("/")[3:4] != ["spare"]):  # the spares give way
            file = "/".join(key.split("/")[3:]).removeprefix("spare/")
            if file == "sweep.json":
                self.record(SweepRecord, key)
            elif file == "state.json":
                revision.state = self.record(SweepState, key) or revision.state
            elif file.startswith("trials/") and (trial := self.record(Trial, key)):
                revision.trials[trial.number] = trial
        return revision

    def _text(self, keys: Iterable[str]) -> str:
        return b"\n".join(self._content.get(key, b"") for key in keys).decode(errors="replace")

    def _read(self, key: str) -> bytes:
        with suppress(MissingKey):  # a launch has deleted it since the listing
            return self.store.read(key)
        return b""


def ids_in(text: str) -> set[str]:
    return set(_DIGEST.findall(text))
