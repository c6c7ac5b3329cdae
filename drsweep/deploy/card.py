"""The model card."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from drsweep import __version__
from drsweep.deploy.manifest import DISCLAIMER, PLUGIN_FOLDER, Manifest
from drsweep.metrics import OperatingPoint, is_metric
from drsweep.results.exports.markdown import escaped
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.weaknesses import below_majority, rarely_predicted
from drsweep.results.stats.answers import StoredAnswers
from drsweep.results.tables.answering_notes import method_sentences
from drsweep.results.tables.notes import evaluation_note, hub_warnings, patient_warning, weakness_sentences
from drsweep.results.tables.wording import hub_text, metric_name, score_text, score_with_interval
from drsweep.store import Damaged, MissingKey
from drsweep.store.hubs import HubSummary
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import RunRecord, run_name
from drsweep.text import counted, one_line

_METRICS = ("qwk", "accuracy", "auc", "f1", "referable_auc", "referable_sensitivity", "referable_specificity")


def card_metrics(entry: Entry, point: OperatingPoint | None) -> tuple[str, ...]:
    """Return the card's rows. They say what to fit, too: a temperature, and that operating point."""
    names = [entry.runs[0].objective, *_METRICS, "ece", "brier"]
    if point:
        names += [point.metric, point.own_metric]
    known = (name for name in names if is_metric(name, entry.hub.classes) or name in entry.own_metrics)
    return tuple(dict.fromkeys(known))


def model_warnings(trial: Entry, board: Leaderboard, unfixed: OperatingPoint | None) -> Iterator[str]:
    """Say what anyone who uses the model on `board` must know. Its weaknesses are those on validation."""
    row = board.tables[0].rows[0]
    profile = row.profiles["val"]
    yield from hub_warnings([trial.hub])
    yield from patient_warning(trial.hub, {"val": profile.without_patient} if profile else {})
    if not profile:
        yield (
            "The trial's predictions were missing or damaged at export, so this model has no temperature and "
            f"no operating point, and it is unknown whether it ever predicts each class. {MENDED_BY_LAUNCH}"
        )
    elif unfixed:
        yield f"Its validation photos cannot fix a {unfixed.rate}, so it refers photos by their grade."
    has_all_folds = row.entry.trial.folds == trial.trial.folds  # as the majority line has
    own_metrics = row.below_majority("val", board.objective) if has_all_folds else []
    own_classes = row.rarely_predicted("val")
    yield from weakness_sentences("this model", "validation", own_metrics, own_classes)
    majority = trial.revision.record.hubs[trial.trial.hub].majority_val
    metrics = below_majority(
        {name: trial.mean("val", name) for name in (board.objective, "accuracy")}, majority
    )
    classes = []
    with suppress(MissingKey, Damaged):
        classes = rarely_predicted(StoredAnswers("val").answers(trial).runs, trial.hub.classes)
    yield from weakness_sentences(
        "its trial, over all its runs,",
        "validation",
        [metric for metric in metrics if metric not in own_metrics],
        [name for name in classes if name not in own_classes],
    )


def model_card(entry: Entry, board: Leaderboard, manifest: Manifest) -> str:
    row = board.tables[0].rows[0]
    run, hub, trial = row.entry.runs[0], entry.hub, entry.trial
    folds = sorted({each.fold or 0 for each in row.entry.runs})
    is_one_fold = bool(hub.fold_counts) and len(folds) == 1
    counts = hub.fold_counts[folds[0]] if is_one_fold else hub.counts
    plugins = [word for name in manifest.plugins for word in ("--plugin", f"MODEL/{PLUGIN_FOLDER}/{name}")]
    paragraphs = [
        f"# {escaped(str(entry.revision))}, trial {trial.number}",
        " ".join([f"**{DISCLAIMER}**", *map(escaped, manifest.warnings)]),
        f"Model {escaped(run.config['model']['name'])}, with {run.cost.parameters:,} parameters, for photos "
        f"at {run.config['image_size']} px. {_origin(row.entry.runs)} `model.json` holds its config, "
        f"preprocessing, classes and thresholds. Exported by drsweep {__version__}.",
        one_line(f"    {shlex.join(['drsweep', 'predict', 'MODEL', 'PHOTOS', *plugins])}"),
        *(["A plug-in is code. Read it before you name it."] if plugins else []),
        "## Answers",
        " ".join(map(escaped, _answering(manifest))),
        "## Scores",
        f"Validation chose the epoch{' and ranks the trials' * (not hub.rotation)}, so its scores are too "
        "high. drsweep chose nothing by test scores. Brackets hold 95% intervals. Referable sensitivity and "
        "specificity are those of the grades, unless they name an operating point.",
        *map(escaped, _about_the_folds(hub, folds)),
        _scores(entry, board),
        *map(escaped, _other_datasets(board)),
        "## Data",
        f"Hub {escaped(hub_text(hub))}, from {escaped(', '.join(hub.sources))}. Its datasets' licences may "
        "limit what these weights are used for. Other cameras and populations may score far lower.",
        *(
            [f"It started from the weights of {escaped(start)}."]
            if (start := manifest.config.get("init_from"))
            else []
        ),
        *([f"These counts cover all {hub.folds} folds."] if hub.folds and not is_one_fold else []),
        _table(
            ["rows", *map(escaped, hub.classes.names)],
            [[split, *(f"{count:,}" for count in rows)] for split, rows in counts.items()],
        ),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _about_the_folds(hub: HubSummary, folds: Sequence[int]) -> Iterator[str]:
    """Say whose answers were scored, where some of the model's runs have trained on the hub's photos."""
    if not hub.rotation:
        if len(folds) > 1:
            yield (
                "Each validation photo was answered only by the runs that did not train on it, so drsweep "
                "predict gives other answers for those photos. All runs answered the test photos."
            )
        return
    yield (
        f"Each photo was tested by one of {hub.folds} folds, and other folds validated on some or all of "
        "them. If this trial or fold was chosen for its scores, its test scores are too high as well."
    )
    if len(folds) > 1:
        yield (
            "This ensemble has met all the hub's photos, so none of them can test it. The scores are those "
            "of each fold's own runs on that fold's photos. Test the whole ensemble with drsweep evaluate."
        )
    elif hub.rotation == "source":
        yield f"This model left out {sorted(hub.sources)[folds[0]]}, and was tested on that source alone."
    else:
        yield f"This model was tested on the photos of fold {folds[0]} alone."


def _origin(runs: Sequence[RunRecord]) -> str:
    best = f"the best by validation {metric_name(runs[0].objective)}"
    names = ", ".join(f"{run.id} ({run_name(run.seed, run.fold)})" for run in runs)
    if len(runs) > 1:
        return f"It is an ensemble of runs {names}, each after the epoch that was {best}."
    return (
        f"These are the weights of run {names} after epoch {runs[0].best_epoch} of {runs[0].epochs}, {best}."
    )


def _answering(manifest: Manifest) -> Iterator[str]:
    if manifest.method.ensemble:
        yield "Ensemble: each photo's probabilities are the mean over all the model's runs."
    yield from method_sentences(replace(manifest.method, ensemble=False))
    if manifest.method.both_eyes:
        yield f"That weight is {manifest.calibration.fellow_weight:.2f}."
    yield (
        f"Probabilities are scaled by a temperature of {manifest.calibration.temperature:.3g}, which changes "
        "no grade and no referral."
    )
    yield from filter(None, [manifest.referral_rule])


def _scores(entry: Entry, board: Leaderboard) -> str:
    row = board.tables[0].rows[0]
    scorings = [("validation", row.scorings["val"]), ("test", row.scorings["test"]), *row.external.items()]
    repeated, between = len(entry.runs) > 1, "folds" if entry.trial.folds > 1 else "seeds"
    mean = f"test, mean of {counted(len(entry.runs), 'run')} ± sd between {between}"
    rows = []
    for metric in board.options.metrics:
        measures = [scoring.measures[metric] for _, scoring in scorings]
        cells = [score_with_interval(measure.value, measure.estimate) for measure in measures]
        is_recorded = metric in entry.runs[0].test
        of_trial = score_text(entry.mean("test", metric), entry.spread("test", metric)) * is_recorded
        rows.append([escaped(metric_name(metric)), *cells] + [of_trial] * repeated)
    return _table(["", *(escaped(name) for name, _ in scorings)] + [mean] * repeated, rows)


def _other_datasets(board: Leaderboard) -> Iterator[str]:
    external = board.tables[0].rows[0].external
    yield from (evaluation_note(each.evaluation) for each in external.values())
    yield from (f"It has not been scored with TTA on {name}." for name in board.without_tta)
    if not external and not board.without_tta:
        yield "It has not been scored on another dataset."


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
