"""A run's records. An attempt writes under its own folder; `run.json` then names the one that won."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from drsweep.digest import digest
from drsweep.errors import InputError
from drsweep.options import Json
from drsweep.store.base import Damaged, MissingKey, Store
from drsweep.store.integrity import is_whole
from drsweep.store.keys import attempt_key, dropped_weights_key, evaluations_folder, run_folder, run_key
from drsweep.store.records import MENDED_BY_LAUNCH, Part, Record, Scores, StoredConfig

RunFile = Literal["history.json", "log.txt", "checkpoint.pt", "weights.safetensors", "predictions.parquet"]


_RESULTS: tuple[RunFile, ...] = ("weights.safetensors", "predictions.parquet")


class WeightsDropped(InputError):
    """`drsweep clean --top` has removed the weights that were asked for."""


class Cost(Part):
    """Counted, not timed, so it is the same on every machine."""

    parameters: int
    multiply_adds: int
    """Of one photo's forward pass."""
    steps: int
    """Optimizer steps in the planned epochs."""


class EpochRecord(Part):
    number: int
    """Counted from 1."""
    loss: float | None
    learning_rate: float
    gradient_norm: float | None
    val: Scores
    predicted: tuple[int, ...]
    """How many validation photos were put in each class."""
    seconds: float
    val_loss: float | None = None
    """Version 0.1.0 did not record it."""


class History(Record):
    """Rewritten as an attempt goes on, so that a run can be watched."""

    epochs: tuple[EpochRecord, ...]
    node: str
    written: datetime


class RunRecord(Record):
    """A finished run. It never changes."""

    id: str
    attempt: str
    hub: str
    config: StoredConfig
    seed: int
    fold: int | None = None
    init_from: str | None = None
    """The run whose weights it started from."""
    objective: str
    plugins: tuple[str, ...] = ()
    """The digests of those that its model and loss come from."""
    best_epoch: int
    epochs: int
    val: Scores
    test: Scores
    thresholds: tuple[float, ...] | None
    """Where a regression's output is cut into grades, fitted on validation."""
    cost: Cost
    train_seconds: float
    provenance: Json
    finished: datetime
    sizes: dict[RunFile, int] = Field(default_factory=dict)
    sha256: dict[RunFile, str] = Field(default_factory=dict)
    """With `sizes`, what its weights and predictions were when written. Version 0.1.0 kept neither."""
    borrowed: tuple[str, ...] = ()
    """The keys of the files that hold its frozen weights: pretrained ones, or an `init_from` source's."""
    holds_photos: bool = False
    """Whether training photos can be read from its weights, which must then stay in the store."""

    def file(self, name: RunFile) -> str:
        return attempt_key(self.id, self.attempt, name)


def run_name(seed: int, fold: int | None) -> str:
    return f"seed {seed}" if fold is None else f"seed {seed} fold {fold}"


def find_run(store: Store, run: str) -> RunRecord | None:
    return RunRecord.find(store, run_key(run))


def read_run_file(store: Store, run: RunRecord, name: RunFile) -> bytes:
    """One of a finished run's files. Raises MissingKey or Damaged unless it is whole."""
    try:
        content = store.read(run.file(name))
    except MissingKey as error:
        if name == "weights.safetensors":
            require_weights(store, run)
        raise MissingKey(f"{error} {MENDED_BY_LAUNCH}") from None
    checksum = run.sha256.get(name)
    if not (hashlib.sha256(content).hexdigest() == checksum if checksum else _is_whole(store, run, name)):
        raise Damaged(f"{store}/{run.file(name)} is damaged, so delete it. {MENDED_BY_LAUNCH}")
    return content


def damaged_file(store: Store, run: RunRecord) -> RunFile | None:
    """The first of the run's weights and predictions that is missing or cut short, and not by `clean`."""
    weights: RunFile = "weights.safetensors"
    are_whole = _is_whole(store, run, weights) and all(is_whole(store, key) for key in run.borrowed)
    if not are_whole and has_weights(store, run):
        return weights
    return None if _is_whole(store, run, "predictions.parquet") else "predictions.parquet"


def has_weights(store: Store, run: RunRecord) -> bool:
    """Whether the run keeps its weights. One whose weights `clean` has removed is still finished."""
    return not store.exists(dropped_weights_key(run.id, run.attempt))


def require_weights(store: Store, run: RunRecord) -> None:
    if not has_weights(store, run):
        raise WeightsDropped(
            f"`drsweep clean --top` has removed the weights of run {run.id}. To train it again, delete "
            f"{store}/{dropped_weights_key(run.id, run.attempt)} and launch its sweep."
        )


def ask_for_weights(store: Store, runs: Iterable[RunRecord]) -> int:
    """Have the next launch train those runs again whose weights `clean` has removed, and count them."""
    dropped = [run for run in runs if not has_weights(store, run)]
    for run in dropped:
        store.delete(dropped_weights_key(run.id, run.attempt))
    return len(dropped)


def replacement_of(run: str) -> str:
    """The id under which a faulty run is trained again. It holds only while the faulty one is stored."""
    return digest([run, "trained again"])


def _is_whole(store: Store, run: RunRecord, name: RunFile) -> bool:
    if name in run.sizes:
        return store.size(run.file(name)) == run.sizes[name]
    return name not in _RESULTS or is_whole(store, run.file(name))


def forget_run(store: Store, run: str) -> None:
    """Makes a run unfinished. Its scores on other datasets go too, as they came from its weights."""
    for key in [run_key(run), *(entry.key for entry in store.entries(evaluations_folder(run)))]:
        store.delete(key)


def attempt_files(store: Store, run: str, name: RunFile) -> list[str]:
    """The keys of that file in all of a run's attempts, oldest first."""
    return [entry.key for entry in store.entries(run_folder(run)) if entry.key.endswith(f"/{name}")]
