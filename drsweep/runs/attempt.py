"""What one attempt at a run writes to the store."""

import hashlib
import logging
import platform
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict

import torch

from drsweep import __version__
from drsweep.hub.load import HubArrays
from drsweep.runs.borrowing import without_borrowed
from drsweep.runs.pretrained import local_pretrained
from drsweep.runs.spec import Allocation, RunSpec
from drsweep.store import MissingKey, StoreError
from drsweep.store.hubs import SplitName
from drsweep.store.integrity import is_whole
from drsweep.store.keys import attempt_key, pretrained_key, run_key
from drsweep.store.predictions import Predictions, encode_predictions
from drsweep.store.records import new_attempt, now
from drsweep.store.runs import Cost, EpochRecord, History, RunFile, RunRecord, attempt_files, find_run
from drsweep.text import counted
from drsweep.training.grading import Answers
from drsweep.training.results import CountedCost, Epoch, Result

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_SAVES = 2.0
_SECONDS_BETWEEN_SAVES_IN_AN_EPOCH = 20.0
_MAX_SHARE_SAVING = 0.05


class Attempt:
    """Stores one attempt's log, checkpoints and result. Under DDP, only the first worker's `writes`."""

    def __init__(self, spec: RunSpec, allocation: Allocation, device: torch.device, writes: bool) -> None:
        self._spec, self._store, self._writes = spec, spec.store, writes
        self._name = new_attempt()
        self._epochs: list[EpochRecord] = []
        self._lines: list[str] = []
        self._older_checkpoints: list[str] = []
        self._saved, self._seconds_to_save = time.monotonic(), 0.0
        self._provenance = {
            "drsweep": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "workers": allocation.workers,
            "threads": allocation.cpus,
        }
        setting = ", ".join(f"{key} {value}" for key, value in self._provenance.items())
        self.log(f"run {spec.run} starts on {socket.gethostname()}: {setting}")
        if writes:
            self._write_history_and_log()  # a first sign of life

    def is_due(self, in_an_epoch: bool) -> bool:
        """Whether it is time for a checkpoint."""
        least = _SECONDS_BETWEEN_SAVES_IN_AN_EPOCH if in_an_epoch else _SECONDS_BETWEEN_SAVES
        return time.monotonic() - self._saved >= max(least, self._seconds_to_save / _MAX_SHARE_SAVING)

    def log(self, text: str) -> None:
        if self._writes:
            self._lines.append(f"{now():%Y-%m-%d %H:%M:%S} {text}")
            _LOG.info("%s: %s", self._spec.title, text)

    def checkpoints(self) -> list[str]:
        """The keys of the checkpoints that earlier attempts left, newest first."""
        self._older_checkpoints = attempt_files(self._store, self._spec.run, "checkpoint.pt")
        return self._older_checkpoints[::-1]

    def read_checkpoint(self, key: str) -> bytes | None:
        with suppress(MissingKey):  # another sweep may be training the same run
            return self._store.read(key)
        return None

    def earlier_workers(self) -> tuple[int, bool]:
        """The most workers that drsweep 0.1 trained this run on, and whether always on GPUs.

        Its checkpoints do not say, but the first lines of its logs do.
        """
        logs = b""
        for key in attempt_files(self._store, self._spec.run, "log.txt"):
            with suppress(MissingKey):
                logs += self._store.read(key)
        starts = re.findall(rb"drsweep 0\.1\..*, device (.*), workers (\d+),", logs)
        workers = max((int(count) for _, count in starts), default=1)
        return workers, bool(starts) and all(device != b"cpu" for device, _ in starts)

    def resumed(self, history: Iterable[Epoch], steps: int, origin: str = "the checkpoint") -> None:
        self._epochs = [EpochRecord(**asdict(epoch)) for epoch in history]
        within = f" and {counted(steps, 'step')}" if steps else ""
        self.log(f"going on from {origin} after epoch {len(self._epochs)}{within}")

    def add_epoch(self, epoch: Epoch) -> None:
        self._epochs.append(EpochRecord(**asdict(epoch)))
        if self._writes:
            _LOG.info("%s: %s", self._spec.title, epoch_line(epoch, self._spec.objective))

    def save(self, checkpoint: Callable[[], bytes]) -> None:
        if not self._writes:
            return
        started = time.monotonic()
        self._write("checkpoint.pt", checkpoint())
        self._write_history_and_log()
        while self._older_checkpoints:
            self._store.delete(self._older_checkpoints.pop())
        self._saved = time.monotonic()
        self._seconds_to_save = self._saved - started

    def give_up(self, why: str, keep_checkpoint: bool) -> None:
        if not self._writes:
            return
        self.log(why)
        with suppress(StoreError):  # it must not hide the cause
            self._write_history_and_log()
            if not keep_checkpoint:
                self._delete_all("checkpoint.pt")

    def finish(
        self, result: Result, cost: CountedCost, splits: Mapping[SplitName, HubArrays], holds_photos: bool
    ) -> RunRecord | None:
        """Stores the result, and returns its record unless another attempt finished first."""
        if not self._writes:
            return None
        spec = self._spec
        weights, borrowed = result.weights, tuple[str, ...]()
        if result.has_frozen_weights and (spec.pretrained or spec.init_from):
            weights, borrowed = without_borrowed(weights, self._starting_files())
        self.log(f"finished: the best epoch is {result.best_epoch}")
        predictions: dict[SplitName, Predictions] = {
            "val": _predictions(splits["val"], result.val),
            "test": _predictions(splits["test"], result.test),
        }
        files: dict[RunFile, bytes] = {
            "predictions.parquet": encode_predictions(predictions),
            "weights.safetensors": weights,
        }
        for name, content in files.items():
            self._write(name, content)
        self._write_history_and_log()
        RunRecord(
            id=spec.run,
            attempt=self._name,
            hub=spec.hub,
            config=spec.config,
            seed=spec.seed,
            fold=spec.fold,
            init_from=spec.init_from,
            objective=spec.objective,
            plugins=spec.plugins,
            best_epoch=result.best_epoch,
            epochs=len(self._epochs),
            val=result.val_scores,
            test=result.test_scores,
            thresholds=result.thresholds,
            cost=Cost(**asdict(cost)),
            train_seconds=sum(epoch.seconds for epoch in self._epochs),
            provenance={**self._provenance, "precision": result.precision},
            finished=now(),
            sizes={name: len(content) for name, content in files.items()},
            sha256={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
            borrowed=borrowed,
            holds_photos=holds_photos,
        ).create(self._store, run_key(spec.run))
        winner = RunRecord.read(self._store, run_key(spec.run))
        for name in ("checkpoint.pt", "weights.safetensors", "predictions.parquet"):
            self._delete_all(name, but=None if name == "checkpoint.pt" else winner.file(name))
        return winner if winner.attempt == self._name else None

    def _starting_files(self) -> Iterator[tuple[str, bytes]]:
        """The key and content of each file of weights that the run started from, the most lasting first."""
        spec, store = self._spec, self._store
        pretrained = spec.pretrained and pretrained_key(spec.pretrained)
        if spec.pretrained:
            yield pretrained_key(spec.pretrained), local_pretrained(store, spec.pretrained).read_bytes()
        if spec.init_from and (source := find_run(store, spec.init_from)):
            for key in (*source.borrowed, source.file("weights.safetensors")):
                if key != pretrained and is_whole(store, key):
                    yield key, store.read(key)

    def _write(self, name: RunFile, content: bytes) -> None:
        self._store.write(attempt_key(self._spec.run, self._name, name), content)

    def _write_history_and_log(self) -> None:
        history = History(epochs=tuple(self._epochs), node=socket.gethostname(), written=now())
        history.write(self._store, attempt_key(self._spec.run, self._name, "history.json"))
        self._write("log.txt", "".join(f"{line}\n" for line in self._lines).encode())

    def _delete_all(self, name: RunFile, but: str | None = None) -> None:
        for key in attempt_files(self._store, self._spec.run, name):
            if key != but:
                self._store.delete(key)


def _predictions(rows: HubArrays, answers: Answers) -> Predictions:
    return Predictions(rows.photo, rows.patient, rows.source, rows.labels, *answers)


def epoch_line(epoch: Epoch, objective: str) -> str:
    shown = dict.fromkeys([objective, "accuracy", "auc"])
    scores = [f"val {name} {score:.4f}" for name in shown if (score := epoch.val.get(name)) is not None]
    return f"epoch {epoch.number}: loss {epoch.loss:.4f}, {', '.join(scores)}, {epoch.seconds:.1f} s"
