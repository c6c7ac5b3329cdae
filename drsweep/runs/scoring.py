"""Scoring a finished run on the photos of another hub."""

import numpy as np

from drsweep.config.parse import parse
from drsweep.hub.imaging.augment import ORIGINAL
from drsweep.hub.load import load_hub
from drsweep.metrics import score
from drsweep.plugins.loading import PLUGINS
from drsweep.runs.weights import complete_weights
from drsweep.store import Store
from drsweep.store.hubs import HubRecord, read_hub
from drsweep.store.plugins import read_plugin
from drsweep.store.predictions import Predictions, encode_predictions
from drsweep.store.records import Scores
from drsweep.store.runs import RunRecord
from drsweep.training.config import RunConfig
from drsweep.training.inference import Predictor


def score_run(store: Store, run: RunRecord, hub: HubRecord, kept: set[str], key: str) -> Scores:
    """Store the run's predictions for the `kept` photos under `key`, and return their scores."""
    PLUGINS.provide(read_plugin(store, plugin) for plugin in run.plugins)
    config, classes = parse(RunConfig, run.config), read_hub(store, run.hub).summary.classes
    predictor = Predictor(config, len(classes), complete_weights(store, run), run.thresholds)
    splits = load_hub(store, hub, config.image_size).values()
    parts = [
        (rows.photo, rows.patient, rows.source, rows.labels, *predictor.answer(rows.images))
        for rows in splits
    ]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    # A stored hub may hold a photo in several rows: as variants, or in train and val under cross-validation.
    named = enumerate(
        zip(columns[0].tolist(), np.concatenate([each.variant for each in splits]), strict=True)
    )
    kept_rows = sorted(
        {photo: row for row, (photo, kind) in named if kind == ORIGINAL and photo in kept}.values()
    )
    predictions = Predictions(*(column[kept_rows] for column in columns))
    store.write(key, encode_predictions({"test": predictions}))
    return score(predictions.label, predictions.predicted, predictions.probabilities, classes)
