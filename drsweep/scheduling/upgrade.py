"""Which results of version 0.1.0 one of its faults may have touched. A launch trains those again."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property, partial

from drsweep.options import Config
from drsweep.plugins.history import fault_of, took_part
from drsweep.store import Store, StoreError
from drsweep.store.integrity import safetensors_header
from drsweep.store.keys import run_key
from drsweep.store.plugins import find_plugin, stored_plugin_digests
from drsweep.store.runs import RunRecord
from drsweep.store.sweeps import Revision, Trial
from drsweep.text import counted, listed

_FAULTY = "0.1.0"
_REGRESSION = "their thresholds were fitted on the photos that then scored them"
_BATCH_NORM = "their batch norm depended on the number of workers"
_FEATURES = "their frozen features may have come from another backbone, through a plug-in"
_ONE_PLACE = "their head read PiT's class token in place of its map"
_PRUNING = "they were pruned inside their warm-up, or against trials with another schedule"
_MOST_LISTED = 12


class RunUpgrade:
    """Judges the runs and trials in one store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def fault_in(self, run: RunRecord) -> str | None:
        """Why this run cannot stand for its config, though today's run of it would have the same id."""
        if run.provenance.get("drsweep") != _FAULTY:
            return None
        if run.config["model"]["name"] != "timm" and run.config["model"].get("backbone", "").startswith(
            "pit_"
        ):
            return _ONE_PLACE
        is_frozen = run.config["model"].get("frozen", False)
        if self._depended_on_workers(run) and self._trains_batch_norm(run, is_frozen):
            return _BATCH_NORM
        may_share_features = is_frozen and not run.init_from and run.config["model"].get("pretrained", False)
        if (may_share_features or run.plugins) and self._has_backbone_plugin(run):
            return _FEATURES
        return None

    def describe(self, revision: Revision) -> list[str]:
        """A sentence for each fault that may have touched the revision, with the trials and runs."""
        trials = revision.trials()
        touched: defaultdict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        plugins = filter(None, (find_plugin(self._store, each) for each in revision.record.plugins.values()))
        faulty = [(plugin, fault) for plugin in plugins if plugin.by_text and (fault := fault_of(plugin))]
        for trial in (trial for trial in trials if trial.drsweep == _FAULTY):
            for run in filter(None, RunRecord.find_many(self._store, [run_key(run) for run in trial.runs])):
                faults = (fault for plugin, fault in faulty if took_part(plugin, run))
                if reason := self._reason_for(run) or next(faults, None):
                    touched[reason][trial.number].append(run.id)
        for trial in wrongly_pruned(trials):
            touched[_PRUNING][trial.number].append(trial.runs[0])
        return [
            f"Version {_FAULTY} trained {counted(len(ids), 'run')} of {revision} that cannot be reused, as "
            f"{reason}: {_trials(list(runs))} (runs {listed(ids, _MOST_LISTED)}). "
            f"They are trained again, and the tables of {revision} stay as they are."
            for reason, runs in touched.items()
            for ids in [[run for each in runs.values() for run in each]]
        ] + _guessed_normalisation(revision, trials)

    def _reason_for(self, run: RunRecord) -> str | None:
        """Like `fault_in`, but also for the faults whose mending gave runs new ids."""
        if run.provenance.get("drsweep") == _FAULTY and run.thresholds is not None:
            return _REGRESSION
        return self.fault_in(run)

    @staticmethod
    def _depended_on_workers(run: RunRecord) -> bool:
        in_pieces = (run.config["micro_batch"] or run.config["batch_size"]) < run.config["batch_size"]
        return bool(run.provenance["workers"] > 1 and (run.provenance["device"] == "cpu" or in_pieces))

    def _trains_batch_norm(self, run: RunRecord, is_frozen: bool) -> bool:
        with suppress(StoreError, ValueError):
            _, tensors = safetensors_header(self._store, run.file("weights.safetensors"))
            trained = (name for name in tensors if not (is_frozen and name.startswith("backbone.")))
            return any(name.endswith("running_mean") for name in trained)
        return True

    def _has_backbone_plugin(self, run: RunRecord) -> bool:
        """A plug-in's features were cached under the backbone's own name, where any run could read them."""
        if run.config["model"].get("frozen") is False:
            return False
        if "frozen" in run.config["model"]:
            return bool(self._backbone_plugins)
        return not self._backbone_plugins.isdisjoint(run.plugins)

    @cached_property
    def _backbone_plugins(self) -> set[str]:
        plugins = self._store.map(partial(find_plugin, self._store), stored_plugin_digests(self._store))
        return {
            plugin.digest
            for plugin in plugins
            if plugin and plugin.by_text and any(map(may_freeze_a_backbone, plugin.files.values()))
        }


def may_freeze_a_backbone(source: str) -> bool:
    """Judge a plug-in's text. Every plug-in says `@dataclass(frozen=True)`, which freezes no weights."""
    return bool(re.search("[Bb]ackbone|Classifier|frozen", re.sub(r"dataclass\([^)]*\)", "", source)))


def _guessed_normalisation(revision: Revision, trials: list[Trial]) -> list[str]:
    """These runs keep their ids, which today's runs share only if the guess was right."""
    numbers = [
        trial.number for trial in trials if trial.drsweep == _FAULTY and trial.config["model"].get("weights")
    ]
    sentence = (
        f"Version {_FAULTY} gave the weights files of {revision} the normalisation and pooling of the "
        f"backbone's name: {_trials(list(numbers))}. Their runs are "
        f"reused only where mean, std and pool now say the same. The tables of {revision} stay as they are."
    )
    return [sentence] if numbers else []


def wrongly_pruned(trials: list[Trial]) -> list[Trial]:
    """The trials that version 0.1.0 pruned at a point where they could not be compared with the others."""
    schedules = {(trial.config["epochs"], trial.config["schedule"].get("warmup", 0)) for trial in trials}
    return [
        trial
        for trial in trials
        if trial.drsweep == _FAULTY
        and trial.status == "pruned"
        and (len(schedules) > 1 or len(trial.curve) not in _sound_rungs(trial.config))
    ]


def _sound_rungs(config: Config) -> tuple[int, int]:
    """Where the halving of version 0.1.0 judged a trial, if that was past its warm-up."""
    first = max(2, math.ceil(config["epochs"] / 9), math.ceil(config["schedule"].get("warmup", 0)) + 1)
    return first, first * 3


def _trials(numbers: list[int]) -> str:
    return f"{'trial' if len(numbers) == 1 else 'trials'} {listed(numbers, _MOST_LISTED)}"
