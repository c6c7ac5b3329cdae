"""Predicting with finished runs: on another hub's photos, or on their own with TTA."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drsweep.config.parse import parse
from drsweep.hub.imaging.augment import ORIGINAL
from drsweep.hub.load import HubArrays, load_hub, splits_of_fold
from drsweep.plugins.loading import PLUGINS
from drsweep.results.stats.answers import joined
from drsweep.runs.weights import precision_of
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, SplitName, read_hub
from drsweep.store.plugins import read_plugin
from drsweep.store.predictions import Predictions
from drsweep.store.runs import RunRecord

_Rows = NDArray[np.int64]

_MAX_RUNS_IN_A_PANEL = 256
_MAX_TASKS = 64
_MAX_SHARES = 8
_PASSES_IN_A_SHARE = 500
"""With fewer forward passes than this, a task would mostly read weights."""


@dataclass(frozen=True)
class PredictionTask:
    """Some runs, and one share of the photos for them to predict."""

    store: Store
    panels: Sequence[Sequence[RunRecord]]
    """The runs of a panel may share a frozen backbone. Only one panel is in memory at a time."""
    hub: HubRecord
    kept: frozenset[str] | None
    """The photos of another hub. Without them, the runs' own validation and test photos are predicted."""
    tta: bool
    share: int = 0
    shares: int = 1

    @property
    def runs(self) -> list[RunRecord]:
        return [run for runs in self.panels for run in runs]

    def __call__(self) -> list[dict[SplitName, Predictions]]:
        """Return each run's predictions. All of another hub's photos count as `test`."""
        return [splits for runs in self.panels for splits in self._predict(runs)]

    def _predict(self, runs: Sequence[RunRecord]) -> list[dict[SplitName, Predictions]]:
        # They import torch, which the driver has no use for.
        from drsweep.runs.borrowing import WeightsReader
        from drsweep.runs.features import feature_cache
        from drsweep.training.config import RunConfig
        from drsweep.training.panel import Panel

        store, first = self.store, runs[0]
        PLUGINS.provide(read_plugin(store, plugin) for plugin in first.plugins)
        panel, weights = Panel(len(read_hub(store, first.hub).summary.classes)), WeightsReader(store)
        for run in runs:
            config = parse(RunConfig, run.config)
            panel.add(config, weights.tensors(run), run.thresholds, precision_of(run))
        parts: list[dict[SplitName, list[Predictions]]] = [{} for _ in runs]
        splits = load_hub(store, self.hub, first.config["image_size"])
        # Only pretrained weights give features that other runs can use.
        is_shared = config.model.pretrained_weights() and not any(run.init_from for run in runs)
        cache = feature_cache(self.hub, splits) if is_shared and self._wants_whole_pieces() else None
        for split, arrays, rows in self._rows(splits, first.fold):
            about = arrays.photo[rows], arrays.patient[rows], arrays.source[rows], arrays.labels[rows]
            given = panel.answers(arrays.images, rows, self.tta, cache.locate(arrays) if cache else None)
            for own, answers in zip(parts, given, strict=True):
                own.setdefault(split, []).append(Predictions(*about, *answers))
        return [{split: joined(each) for split, each in own.items()} for own in parts]

    def _wants_whole_pieces(self) -> bool:
        """Whether few of the features that the cache would compute are of photos that are left out."""
        return self.kept is None or len(self.kept) >= 0.9 * sum(shard.rows for shard in self.hub.shards)

    def _rows(
        self, splits: dict[SplitName, HubArrays], fold: int | None
    ) -> Iterator[tuple[SplitName, HubArrays, _Rows]]:
        """Yield this share's rows, so that the shares of a split, one after the other, keep its order."""
        if self.kept is None:
            splits = splits if fold is None else splits_of_fold(fold, self.hub, splits)
            own: tuple[SplitName, ...] = ("val", "test")
            for split in own:
                yield split, splits[split], self._share_of(np.arange(len(splits[split].labels)))
            return
        # A hub may hold a photo in several rows: as variants, or in train and val under cross-validation.
        places = {
            photo: (number, row)
            for number, arrays in enumerate(splits.values())
            for row, (photo, kind) in enumerate(
                zip(arrays.photo.tolist(), arrays.variant.tolist(), strict=True)
            )
            if kind == ORIGINAL and photo in self.kept
        }
        numbers, rows = self._share_of(np.array(sorted(places.values()))).T
        for number, arrays in enumerate(splits.values()):
            yield "test", arrays, rows[numbers == number]

    def _share_of(self, rows: _Rows) -> _Rows:
        return np.array_split(rows, self.shares)[self.share]


def prediction_tasks(
    store: Store,
    runs: Sequence[RunRecord],
    hub: HubRecord,
    kept: frozenset[str] | None,
    tta: bool,
    parallel: bool,
) -> list[PredictionTask]:
    """Plan the predictions of runs of one hub. The shares of the same runs follow each other."""
    groups: dict[str, list[RunRecord]] = {}
    for run in runs:
        model = run.config["model"]
        backbone = [model.get(key) for key in ("name", "backbone", "pretrained", "weights")]
        alike = [backbone, run.plugins, run.config["image_size"], run.fold if kept is None else None]
        # Only a frozen backbone from a file is the same in several runs. A panel checks that it really is.
        is_shared = model.get("frozen") and (model.get("pretrained") or model.get("weights"))
        groups.setdefault(json.dumps(alike) if is_shared else run.id, []).append(run)
    panels = [
        group[start : start + _MAX_RUNS_IN_A_PANEL]
        for group in groups.values()
        for start in range(0, len(group), _MAX_RUNS_IN_A_PANEL)
    ]
    photos = sum(hub.summary.counts["val"] + hub.summary.counts["test"]) if kept is None else len(kept)
    wanted = (
        min(photos * (8 if tta else 1) // _PASSES_IN_A_SHARE, _MAX_SHARES // len(panels)) if parallel else 1
    )
    shares = 2 ** (max(wanted, 1).bit_length() - 1)  # as machines' cores come in powers of two
    return [
        PredictionTask(store, panels[start::_MAX_TASKS], hub, kept, tta, share, shares)
        for start in range(min(len(panels), _MAX_TASKS))
        for share in range(shares)
    ]
