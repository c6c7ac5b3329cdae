"""Writes the records of sweeps that were never trained, from graders of a chosen skill."""

import json
import zlib

import numpy as np
from safetensors.numpy import save

from drsweep.classes import DR_GRADES
from drsweep.digest import digest
from drsweep.metrics import available_metrics, majority_scores, weighted_scores
from drsweep.store.evaluations import Evaluation
from drsweep.store.hubs import HubRecord, HubSummary
from drsweep.store.keys import hub_key, run_key
from drsweep.store.predictions import Predictions, encode_predictions
from drsweep.store.records import now
from drsweep.store.runs import Cost, EpochRecord, History, RunRecord, find_run
from drsweep.store.sweeps import Study, StudyRow, SweepHub, SweepRecord, SweepState, Trial, create_revision

ATTEMPT = "20260101T000000-0000000a"
BASE = {
    "image_size": 16,
    "epochs": 4,
    "model": {"name": "cct", "blocks": 1, "kernel": 3},
    "loss": {"name": "cross_entropy"},
    "optimizer": {"name": "adam", "lr": 0.001},
}


class Hub:
    def __init__(
        self,
        name="eyes",
        photos=120,
        sources=("north",),
        split_seed=0,
        test_labels=None,
        unnamed=0,
        **summary,
    ):
        generator = np.random.default_rng(split_seed)
        self.unnamed = unnamed  # how many photos of each split have no patient
        self.answers = {}  # by split, a function that changes what its graders answer
        self.classes = summary.pop("classes", DR_GRADES)
        self.grades = {split: generator.integers(len(self.classes), size=photos) for split in ("val", "test")}
        self.labels = self.grades | (
            {} if test_labels is None else {"test": test_labels(self.grades["test"])}
        )
        self.source = np.array(sources)[np.arange(photos) // 2 % len(sources)]
        counts = {
            split: np.bincount(each, minlength=len(self.classes)) for split, each in self.labels.items()
        }
        counts["train"] = 100 - 10 * np.arange(len(self.classes))
        self.summary = HubSummary(
            name=name,
            fingerprint=digest([name, split_seed]),
            sources=sources,
            classes=self.classes,
            counts={split: each.tolist() for split, each in counts.items()},
            val_digest=digest(self.labels["val"].tolist()),
            test_digest=digest(self.labels["test"].tolist()),
            **{"size": 28, "synthetic": False, "leaky": False} | summary,
        )
        self.record = SweepHub(
            summary=self.summary,
            majority_val=majority_scores(counts["train"], counts["val"], self.classes),
            majority_test=majority_scores(counts["train"], counts["test"], self.classes),
        )

    def predict(self, split, error, run):
        grades = self.grades[split]
        seen = grades + error * np.random.default_rng(zlib.crc32(f"{run}{split}".encode())).normal(
            size=len(grades)
        )
        chances = np.exp(-np.abs(seen[:, None] - np.arange(len(self.classes))))
        photos = [f"secret-photo-{split}-{index}" for index in range(len(grades))]
        patients = [f"secret-patient-{split}-{index // 2}" for index in range(len(grades))]
        return Predictions(
            photo=np.array(photos),
            patient=np.array(photos[: self.unnamed] + patients[self.unnamed :]),
            source=self.source,
            label=self.labels[split],
            predicted=self.answers.get(split, np.asarray)(chances.argmax(1)),
            probabilities=(chances / chances.sum(1, keepdims=True)).astype(np.float32),
        )

    def scores(self, predictions):
        """Several times faster than `drsweep.metrics.score`, which another test shows it to equal."""
        once = np.ones((1, len(predictions.label)), dtype=np.float32)
        names = [name for name in available_metrics(self.classes) if not name[-1].isdigit() or name == "f1"]
        scores = {name: weighted_scores(name, predictions, once, self.classes).item() for name in names}
        return {name: None if np.isnan(score) else score for name, score in scores.items()}


class Sweep:
    def __init__(self, store, name="cct", strategy="optuna", objectives=("qwk",), hubs=None, variant=""):
        self.store, self.objectives, self.hubs = store, objectives, hubs or [Hub()]
        record = SweepRecord(
            name=name,
            revision=0,
            digest=digest([name, variant]),
            strategy=strategy,
            objectives=objectives,
            hubs={hub.summary.fingerprint: hub.record for hub in self.hubs},
        )
        self.revision = create_revision(store, record)
        for hub in self.hubs:
            spec = {"name": hub.summary.name, "sources": [{"name": "phantom"}], "size": hub.summary.size}
            HubRecord(summary=hub.summary, spec=spec, shards=()).write(
                store, hub_key(hub.summary.fingerprint)
            )
        self.trials, self.studies, self.precision = [], [], "float32"
        self.save()

    def add(self, changes=None, error=1.0, seeds=(0,), status="completed", hub=None, parameters=1000, **more):
        """A trial whose grader is off by `error` grades. Returns its number."""
        hub = hub or self.hubs[0]
        config = json.loads(json.dumps(BASE)) | {"hub": hub.summary.name}
        for key, value in (changes or {}).items():
            block, _, option = key.rpartition(".")
            (config[block] if block else config)[option] = value
        ids = [digest([hub.summary.fingerprint, config, seed]) for seed in seeds]
        cost = Cost(parameters=parameters, multiply_adds=parameters * 16, steps=40)
        if status == "completed":
            runs = [
                self._run(run, seed, hub, config, error, cost) for run, seed in zip(ids, seeds, strict=True)
            ]
            means = {
                name: np.mean([run.val[name] for run in runs])
                for name in runs[0].val
                if name in self.objectives
            }
            more = {
                "scores": means | cost.model_dump(),
                "curve": _curve(runs[0].val[self.objectives[0]]),
            } | more
        fingerprint = hub.summary.fingerprint
        trial = Trial(
            number=len(self.trials),
            config=config,
            hub=fingerprint,
            seeds=seeds,
            runs=ids,
            status=status,
            **more,
        )
        self.trials.append(trial)
        self.revision.save_trial(trial)
        return trial.number

    def study(self, kind, title, rows, reference=None, **more):
        rows = [StudyRow(label=label, trial=trial) for label, trial in rows.items()]
        self.studies.append(Study(kind=kind, title=title, rows=rows, reference=reference, **more))
        self.save()

    def save(self, phase="finished", planned=None, **more):
        state = SweepState(
            launched=now(),
            command=f"drsweep launch {self.revision.record.name}.yaml --set base.epochs=4",
            file={"base": BASE},
            planned_trials=planned or len(self.trials),
            phase=phase,
            studies=self.studies,
            **{"trial_count": len(self.trials)} | more,
        )
        self.revision.save_state(state)

    def _run(self, run, seed, hub, config, error, cost):
        if found := find_run(self.store, run):
            return found
        splits = {split: hub.predict(split, error, run) for split in ("val", "test")}
        val, test = map(hub.scores, splits.values())
        metric = self.objectives[0]
        epochs = [
            EpochRecord(
                number=number,
                loss=2 / number,
                val_loss=2 / number + 0.1 * number,
                learning_rate=0.001,
                gradient_norm=1.0,
                val={metric: score},
                predicted=(),
                seconds=1.5,
            )
            for number, score in enumerate(_curve(val[metric]), start=1)
        ]
        record = RunRecord(
            id=run,
            attempt=ATTEMPT,
            hub=hub.summary.fingerprint,
            config=config,
            seed=seed,
            objective=metric,
            best_epoch=3,
            epochs=4,
            val=val,
            test=test,
            thresholds=None,
            cost=cost,
            train_seconds=6.0 + seed,
            provenance={"node": "secret-node", "cache": "/home/secret/cache", "precision": self.precision},
            finished=now(),
        )
        History(epochs=epochs, node="secret-node", written=now()).write(
            self.store, record.file("history.json")
        )
        self.store.write(record.file("predictions.parquet"), encode_predictions(splits))
        self.store.write(record.file("log.txt"), b"2026-01-01 00:00:00 started\n")
        self.store.write(record.file("weights.safetensors"), save({run: np.zeros(50, dtype=np.float32)}))
        record.create(self.store, run_key(run))
        return record

    def evaluate(self, other, **counts):
        """Scores every completed trial on another hub, less well as the trial's number grows."""
        digest_ = other.summary.test_digest
        evaluation = Evaluation(
            **{"left_out": 0} | counts,
            name=other.summary.name,
            synthetic=False,
            digest=digest_,
            photos=len(other.source),
            scores={},
        )
        for trial in self.trials:
            for run in trial.runs if trial.status == "completed" else ():
                predictions = other.predict("test", 0.5 + 0.4 * trial.number, run)
                evaluation.scores[run] = other.scores(predictions)
                self.store.write(evaluation.predictions_key(run), encode_predictions({"test": predictions}))
        evaluation.save(self.revision)


def _curve(best):
    return [best * share for share in (0.4, 0.8, 1, 0.95)]


def search(store, name="cct", trials=12, **options):
    """A dozen varying axes, and a trial that ended in each way."""
    sweep = Sweep(store, name, **options)
    generator = np.random.default_rng(1)
    choices = {
        "image_size": [16, 24, 32],
        "batch_size": [32, 64, 256],
        "model.blocks": [1, 2, 3],
        "model.heads": [1, 2, 4],
        "model.dense_layers": [1, 2, 3],
        "model.kernel": [1, 3, 4],
        "model.stride": [1, 2],
        "model.pooling": ["max", "average"],
        "model.pool_kernel": [2, 3, 5],
        "model.activation": ["tanh", "relu", "softplus"],
        "loss.name": ["cross_entropy", "mse"],
        "optimizer.name": ["adam", "rmsprop"],
    }
    endings = {
        3: {"status": "pruned", "curve": [0.1, 0.2]},
        5: {"status": "diverged", "reason": "The loss was not finite in epoch 2."},
        6: {
            "status": "failed",
            "reason": "OSError: cannot open '/home/secret/a b.png'\n  File \"/home/secret/x.py\"",
        },
    }
    for number in range(trials):
        changes = {axis: values[generator.integers(len(values))] for axis, values in choices.items()}
        changes["optimizer.lr"] = lr = float(10 ** generator.uniform(-4, -2))
        drawn = {
            "params": {"optimizer.lr": lr, "model.pooling": changes["model.pooling"]},
            "distributions": {
                "optimizer.lr": _distribution("FloatDistribution", low=1e-4, high=1e-2, log=True, step=None),
                "model.pooling": _distribution("CategoricalDistribution", choices=["max", "average"]),
            },
        }
        error, parameters = 0.5 + abs(np.log10(lr) + 3), 100_000 * changes["model.blocks"] + 25_478 * number
        sweep.add(changes, error, parameters=parameters, drawn=drawn, **endings.get(number, {}))
    sweep.save()
    return sweep


def _distribution(name, **attributes):
    return json.dumps({"name": name, "attributes": attributes})


def ladder(store, name="steps", **options):
    sweep = Sweep(store, name, "ladder", **options)
    seeds = (0, 1, 2)
    start = sweep.add({"image_size": 32}, 1.6, seeds, parameters=541_638)
    small = sweep.add({}, 1.6, seeds, parameters=541_638)
    sweep.study("ladder", "Study 1: image_size", {"32": start, "16": small}, start, pick=small)
    wide = sweep.add({"model.kernel": 5}, 0.5, seeds, parameters=707_142)
    huge = sweep.add(
        {"model.kernel": 99}, seeds=seeds, status="infeasible", reason="The kernel is too large."
    )
    sweep.study("ladder", "Study 2: model.kernel", {"3": small, "5": wide, "99": huge}, small, pick=wide)
    return sweep


def ablation(store, labels=("No SE", "Wider"), name="parts", **options):
    sweep = Sweep(store, name, "ablation", **options)
    rows = {"base": sweep.add({"model.kernel": 9}, 0.6, (0, 1, 2))}
    for index, label in enumerate(labels):
        rows[label] = sweep.add({"model.kernel": 10 + index}, 0.6 if index else 3.0, (0, 1, 2))
    sweep.study("ablation", "Ablation", rows, rows["base"])
    return sweep


def switch_grid(store, name="switches", without=(), **options):
    """SE matters. Focal loss and the local branch do not."""
    sweep = Sweep(store, name, "grid", **options)
    for cell in range(8):
        se, local, focal = (bool(cell >> bit & 1) for bit in range(3))
        loss = {"name": "focal", "gamma": 2.0} if focal else {"name": "cross_entropy"}
        changes = {"model.se": not se, "model.local": local, "loss": loss}
        sweep.add(changes, 1.5 if se else 0.7, (0, 1), status="failed" if cell in without else "completed")
    sweep.save()
    return sweep
