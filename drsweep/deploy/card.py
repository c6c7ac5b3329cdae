"""The model card."""

import shlex
from collections.abc import Iterator

from drsweep import __version__
from drsweep.deploy.manifest import DISCLAIMER, PLUGIN_FOLDER, Manifest
from drsweep.results.exports.markdown import escaped
from drsweep.results.leaderboard.board import Row
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.weaknesses import below_majority, rarely_predicted
from drsweep.results.stats.comparisons import BootstrapComparer
from drsweep.results.tables.notes import hub_warnings, patient_warning, weakness_sentences
from drsweep.results.tables.wording import hub_text, metric_name, score_text
from drsweep.store.predictions import read_predictions
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import run_name
from drsweep.text import counted, one_line

_METRICS = ("qwk", "accuracy", "auc", "f1", "referable_sensitivity", "referable_specificity")


def model_warnings(entry: Entry) -> Iterator[str]:
    """Say what anyone who uses the trial's first run must know. Its weaknesses are those on validation."""
    run, hub = entry.runs[0], entry.revision.record.hubs[entry.trial.hub]
    profile = BootstrapComparer(run.objective, "val").profile(entry)
    yield from hub_warnings([hub.summary])
    yield from patient_warning(hub.summary, {"val": profile.without_patient} if profile else {})
    own_metrics, own_classes = [], []
    if entry.trial.folds == 1:  # the majority line is that of all folds together
        own_metrics = below_majority(
            {m: run.val.get(m) for m in (run.objective, "accuracy")}, hub.majority_val
        )
    if profile:
        own_classes = rarely_predicted(
            [read_predictions(entry.revision.store, run, "val")], entry.hub.classes
        )
    else:
        yield (
            "The trial's predictions were missing or damaged at export, so it is unknown whether this model "
            f"ever predicts each class. {MENDED_BY_LAUNCH}"
        )
    yield from weakness_sentences("this model", "validation", own_metrics, own_classes)
    row = Row(entry, profiles={"val": profile})
    metrics = [metric for metric in row.below_majority("val", run.objective) if metric not in own_metrics]
    classes = [name for name in row.rarely_predicted("val") if name not in own_classes]
    yield from weakness_sentences("its trial, over all its runs,", "validation", metrics, classes)


def model_card(entry: Entry, manifest: Manifest) -> str:
    run, hub, trial = entry.runs[0], entry.hub, entry.trial
    plugins = [word for name in manifest.plugins for word in ("--plugin", f"MODEL/{PLUGIN_FOLDER}/{name}")]
    paragraphs = [
        f"# {escaped(str(entry.revision))}, trial {trial.number}",
        " ".join([f"**{DISCLAIMER}**", *map(escaped, manifest.warnings)]),
        f"Model {escaped(run.config['model']['name'])}, with {run.cost.parameters:,} parameters, for photos "
        f"at {run.config['image_size']} px. These are the weights of run {run.id} "
        f"({run_name(run.seed, run.fold)}) after epoch {run.best_epoch} of {run.epochs}, the best by "
        f"validation {metric_name(run.objective)}. `model.json` holds its config, preprocessing, classes and "
        f"thresholds. Exported by drsweep {__version__}.",
        one_line(f"    {shlex.join(['drsweep', 'predict', 'MODEL', 'PHOTOS', *plugins])}"),
        *(["A plug-in is code. Read it before you name it."] if plugins else []),
        "## Scores",
        "Validation chose the epoch and ranks the trials, so its scores are too high. "
        "drsweep chose nothing by test scores.",
        _scores(entry),
        "## Data",
        f"Hub {escaped(hub_text(hub))}, from {escaped(', '.join(hub.sources))}. Its datasets' licences may "
        "limit what these weights are used for. Other cameras and populations may score far lower.",
        *(
            [f"It started from the weights of {escaped(start)}."]
            if (start := manifest.config.get("init_from"))
            else []
        ),
        *([f"These counts cover all {hub.folds} folds."] if hub.folds else []),
        _table(
            ["rows", *map(escaped, hub.classes.names)],
            [[split, *(f"{count:,}" for count in counts)] for split, counts in hub.counts.items()],
        ),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _scores(entry: Entry) -> str:
    run, repeated = entry.runs[0], len(entry.runs) > 1
    between = "folds" if entry.trial.folds > 1 else "seeds"
    mean = f"test, mean of {counted(len(entry.runs), 'run')} ± sd between {between}"
    header = ["", "validation", "test"] + [mean] * repeated
    rows = [
        [metric_name(metric), score_text(run.val[metric]), score_text(run.test.get(metric))]
        + [score_text(entry.mean("test", metric), entry.spread("test", metric))] * repeated
        for metric in dict.fromkeys([run.objective, *_METRICS])
        if metric in run.val
    ]
    return _table(header, rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
