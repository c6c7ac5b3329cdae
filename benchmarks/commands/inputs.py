"""Makes one of the inputs: `python -m benchmarks.commands.inputs photos|store|model FOLDER SIZE`.

The photos are phantoms of 240×192 pixels, as JPEG files. The hub is really built from them. One LeNet is
really trained, and the search's runs have its weights, with their own ids and simulated predictions.
"""

import hashlib
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

import drsweep
from benchmarks.commands.cases import OTHER_PHOTOS, SIZES, SWEEP, Size
from benchmarks.commands.floors import HUB_SIDE, MODEL_SIDE
from drsweep.allocator import reuse_freed_memory
from drsweep.classes import DR_GRADES
from drsweep.hub.sources.phantom import Eye
from drsweep.metrics import score
from drsweep.store import open_store
from drsweep.store.hubs import SplitName
from drsweep.store.keys import run_key
from drsweep.store.predictions import Predictions, encode_predictions, read_predictions
from drsweep.store.runs import History, RunFile, RunRecord
from drsweep.store.sweeps import Trial, create_revision, find_revision

_SEEDS = (0, 1, 2)
_EPOCHS = 20
_PREDICTIONS: RunFile = "predictions.parquet"
_PHOTO_HEIGHT = 192
_SPLITS: tuple[SplitName, ...] = ("val", "test")


def photos(folder: Path, size: Size) -> None:
    cv2.setNumThreads(1)
    with ProcessPoolExecutor(initializer=reuse_freed_memory) as pool:
        for seed, (name, count) in enumerate({"photos": size.photos, "other": OTHER_PHOTOS}.items()):
            eyes = [(folder / name, seed, number) for number in range(count)]
            list(pool.map(_draw, *zip(*eyes, strict=True), chunksize=50))
            source = {"name": "folders", "path": name, "cohort": name}
            (folder / f"{name}.yaml").write_text(json.dumps({"sources": [source], "size": HUB_SIDE}))


def _draw(folder: Path, seed: int, number: int) -> None:
    patient, is_right = divmod(number, 2)
    grade = patient % len(DR_GRADES)
    path = folder / str(grade) / f"{patient}_{'right' if is_right else 'left'}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Eye(seed, patient, bool(is_right), grade / 4, 0, _PHOTO_HEIGHT).read())


def store(folder: Path, size: Size) -> None:
    from drsweep.config.sweep import Request, load_sweep
    from drsweep.scheduling.identity import StoredSweep

    count, file, opened = (
        size.runs // len(_SEEDS),
        folder / f"{SWEEP}.yaml",
        open_store(str(folder / "store")),
    )
    axes = {
        "batch_size": [32, 64],
        "model.activation": ["relu", "tanh", "elu"],
        "optimizer.lr": {"low": 1e-4, "high": 1e-2, "log": True},
    }
    base = {"image_size": MODEL_SIDE, "epochs": _EPOCHS, "batch_size": 32, "model": {"name": "lenet"}}
    search = {"strategy": "optuna", "trials": count, "sampler": "random", "axes": axes}
    file.write_text(json.dumps({"hub": "photos.yaml", "seeds": _SEEDS, "base": base, "search": search}))
    once = {"seeds": [0], "base.epochs": 1, "search.trials": 1}
    drsweep.launch(file, name="trained", set=once, store=opened.url, address="inline")

    trained, sweep = find_revision(opened, "trained"), load_sweep(Request(str(file)))
    (hub,), (first,), state = trained.record.hubs.values(), trained.trials(), trained.state()
    stored = StoredSweep(sweep, opened, {hub.summary.name: hub.summary})
    revision, copier = create_revision(opened, stored.record()), _RunCopier(folder / "store", first.runs[0])
    trials: list[Trial] = []
    while len(trials) < count and (proposal := sweep.strategy.propose(sweep.space, trials)):
        error = 0.5 + abs(np.log10(proposal.config["optimizer"]["lr"]) + 3)
        specs = stored.runs_of(proposal.config, _SEEDS)
        runs = [copier.copy({"id": s.run, "config": s.config, "seed": s.seed}, error) for s in specs]
        qwk = fmean(run.val["qwk"] or 0 for run in runs)
        own = {"number": len(trials), "config": proposal.config, "drawn": proposal.drawn, "seeds": _SEEDS}
        results = {"runs": tuple(run.id for run in runs), "scores": first.scores | {"qwk": qwk}}
        trials.append(first.model_copy(update=own | results | {"curve": _curve(qwk)}))
        for name in ("trials", "spare/trials"):
            _write(
                folder / "store" / revision.key(f"{name}/{own['number']:06}.json"),
                trials[-1].model_dump_json().encode(),
            )
    assert state
    revision.save_state(state.model_copy(update={"planned_trials": count, "trial_count": count}))


class _RunCopier:
    """It writes past the store's interface, whose care to sync each file would take long."""

    def __init__(self, root: Path, run: str) -> None:
        self._root, opened = root, open_store(str(root))
        self._run = RunRecord.read(opened, run_key(run))
        self._history = History.read(opened, self._run.file("history.json"))
        self._splits = {split: read_predictions(opened, self._run, split) for split in _SPLITS}
        self._random = np.random.default_rng(0)

    def copy(self, changes: dict[str, object], error: float) -> RunRecord:
        """Store a run whose answers are off by about `error` grades."""
        splits = {split: self._answered(each, error) for split, each in self._splits.items()}
        content = encode_predictions(splits)
        scores = {
            str(split): score(p.label, p.predicted, p.probabilities, DR_GRADES) for split, p in splits.items()
        }
        about_files = {
            "sizes": {**self._run.sizes, _PREDICTIONS: len(content)},
            "sha256": {**self._run.sha256, _PREDICTIONS: hashlib.sha256(content).hexdigest()},
        }
        run = self._run.model_copy(
            update={**changes, **scores, **about_files, "epochs": _EPOCHS, "best_epoch": _EPOCHS}
        )
        epochs = tuple(
            self._history.epochs[0].model_copy(update={"number": number, "val": {"qwk": qwk}})
            for number, qwk in enumerate(_curve(run.val["qwk"] or 0), 1)
        )
        history = self._history.model_copy(update={"epochs": epochs})
        _write(self._root / run.file(_PREDICTIONS), content)
        _write(self._root / run.file("history.json"), history.model_dump_json().encode())
        _write(self._root / run_key(run.id), run.model_dump_json().encode())
        for same in ("weights.safetensors", "log.txt"):
            os.link(self._root / self._run.file(same), self._root / run.file(same))
        return run

    def _answered(self, part: Predictions, error: float) -> Predictions:
        seen = part.label + error * self._random.normal(size=len(part.label))
        logits = -np.abs(seen[:, None] - np.arange(len(DR_GRADES))).astype(np.float32)
        probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        return replace(part, predicted=logits.argmax(1), probabilities=probabilities, outputs=logits)


def _curve(best: float) -> tuple[float, ...]:
    return tuple(best * (epoch / _EPOCHS) ** 0.3 for epoch in range(1, _EPOCHS + 1))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def model(folder: Path, size: Size) -> None:
    drsweep.export(SWEEP, output=folder / "model", store=folder / "store")


if __name__ == "__main__":
    part, place, size_name = sys.argv[1:]
    os.environ.update(DRSWEEP_CACHE=f"{place}/cache", XDG_STATE_HOME=f"{place}/state")
    {"photos": photos, "store": store, "model": model}[part](Path(place), SIZES[size_name])
