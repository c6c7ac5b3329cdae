"""Writing a trial's model as a folder that holds no photo, photo id or path."""

import hashlib
import re
from pathlib import Path

from drsweep.answering import DEFAULT_OPERATING_POINT, Calibration, Method
from drsweep.classes import Classes
from drsweep.config.hub_file import stored_spec
from drsweep.deploy.card import card_metrics, model_card, model_warnings
from drsweep.deploy.manifest import CARD, MANIFEST, ExportedRun, Manifest, weights_file
from drsweep.errors import InputError
from drsweep.hub.recipes import as_built
from drsweep.metrics import OperatingPoint
from drsweep.options import resolved
from drsweep.outputs import write_folder
from drsweep.plugins.export import exported_files
from drsweep.plugins.hubs import plugins_of
from drsweep.redact import config_without_paths
from drsweep.results.leaderboard.answerer import Answerer
from drsweep.results.leaderboard.board import winners
from drsweep.results.leaderboard.build import PredictTta, measure_alone, rank_trials
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.reader import PredictionReader
from drsweep.results.tables.summary import damage_notes, is_whole, progress_text
from drsweep.runs.weights import complete_weights, precision_of
from drsweep.store import Damaged, MissingKey
from drsweep.store.hubs import read_hub, why_no_choice
from drsweep.store.plugins import read_plugin
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.sweeps import Revision, find_trial


def choose_entry(revision: Revision, number: int | None) -> tuple[Entry, list[str]]:
    """Return that trial, or else the winner on validation, with what should be said about the choice."""
    entry, cautions = (
        _winner(revision) if number is None else (Entry(revision, find_trial(revision, number)), [])
    )
    trial = entry.trial
    if not entry.completed:
        raise InputError(
            f"Trial {trial.number} has no weights: its status is {trial.status}. Choose another."
        )
    if entry.damaged:
        raise Damaged(
            f"{revision}: a run's record in trial {trial.number} is missing or damaged. {MENDED_BY_LAUNCH}"
        )
    return entry, cautions


def _winner(revision: Revision) -> tuple[Entry, list[str]]:
    """Return a ladder's last pick, or else the leader."""
    board = rank_trials([revision])
    (sweep,), (losses,) = board.sweeps, board.losses
    if losses.trials or losses.unlisted_finalists or (losses.state and revision.record.strategy == "ladder"):
        raise Damaged(" ".join([*damage_notes(board), "Until then, choose a trial with --trial."]))
    leaders = winners(board.entries, board.tables)
    hub = next((entry.hub for entry in board.entries if entry.rank and entry.hub.rotation), None)
    if hub and hub.rotation and not leaders:
        raise InputError(
            f"{revision} has no winner: {why_no_choice(hub.name, hub.rotation)}, so its best score is not a "
            "tested one. Name the config that you fixed beforehand with --trial."
        )
    if len(leaders) != 1:
        why = "its hubs have different validation photos" if leaders else "no trial has a score"
        raise InputError(f"{revision} has no winner, as {why}. Choose with --trial.")
    is_final = is_whole(sweep) and all(entry.trial.status != "failed" for entry in sweep.entries.values())
    unfinished = [] if is_final else [f"{progress_text(sweep)} This is only its best so far."]
    return leaders[0], unfinished + damage_notes(board)


def choose_runs(entry: Entry, seed: int | None, fold: int | None, ensemble: bool) -> Entry:
    """Return the trial with only the runs to export. One run is its first, as its best would flatter it."""
    runs, trial = entry.runs, entry.trial
    for name, wanted in (("seed", seed), ("fold", fold)):
        known = sorted({value for run in runs if (value := getattr(run, name)) is not None})
        if wanted is not None and wanted not in known:
            step = f"Choose from: {', '.join(map(str, known))}." if known else "Its hub has no folds."
            raise InputError(f"--{name} {wanted}: trial {trial.number} has no such run. {step}")
        runs = [run for run in runs if wanted in (None, getattr(run, name))]
    if ensemble and len(runs) == 1:
        raise InputError(
            f"--ensemble: that leaves one run of trial {trial.number}, so there is nothing to average. "
            "Leave the option out, or launch with more `seeds`."
        )
    runs = runs if ensemble else runs[:1]
    seeds = tuple(dict.fromkeys(run.seed for run in runs))
    chosen = Entry(
        entry.revision, trial.model_copy(update={"seeds": seeds, "runs": tuple(run.id for run in runs)})
    )
    chosen.runs = runs
    return chosen


def parse_operating_point(text: str | None, classes: Classes) -> OperatingPoint | None:
    """Read `sensitivity=90`, `specificity=95` or `grade`, for which there is no operating point."""
    if text == "grade" or (text is None and classes.referable_from is None):
        return None
    if classes.referable_from is None:
        raise InputError(
            "--operating-point: the hub's classes have no referable grade. Leave the option out."
        )
    match = re.fullmatch(r"(sensitivity|specificity)=([1-9]\d?|100)%?", text or "")
    if text is not None and not match:
        raise InputError(
            f"--operating-point {text}: write a whole percentage, as in sensitivity=90 or specificity=95. "
            "`grade` refers by the grade alone."
        )
    return OperatingPoint(match[1], int(match[2])) if match else DEFAULT_OPERATING_POINT


def export_model(
    trial: Entry,
    chosen: Entry,
    method: Method,
    point: OperatingPoint | None,
    predict_tta: PredictTta,
    folder: Path,
    force: bool = False,
) -> Manifest:
    """Write the `chosen` runs of a trial, with what validation fixes for them."""
    store, first = trial.revision.store, chosen.runs[0]
    files = {weights_file(number): complete_weights(store, run) for number, run in enumerate(chosen.runs)}
    try:
        hub = read_hub(store, first.hub)
        spec = stored_spec(store, hub)
        plugins = [*plugins_of(spec.steps), *(read_plugin(store, digest) for digest in first.plugins)]
    except MissingKey as error:
        raise MissingKey(f"{error} {MENDED_BY_LAUNCH}") from None
    metrics = card_metrics(chosen, point)
    board = measure_alone(chosen, BoardOptions(metrics, method=method), predict_tta)
    try:
        calibration = Answerer(PredictionReader(store, method.tta), method, metrics).calibration(
            chosen, chosen.runs
        )
    except (MissingKey, Damaged):
        if method.both_eyes:
            raise
        calibration = Calibration()  # `model_warnings` says so
    runs = [
        ExportedRun(
            thresholds=run.thresholds,
            weights_sha256=hashlib.sha256(weights).hexdigest(),
            precision=precision_of(run),
        )
        for run, weights in zip(chosen.runs, files.values(), strict=True)
    ]
    manifest = Manifest(
        format=2 if method.names else 1,
        **runs[0].model_dump(),
        config=config_without_paths(first.config | {"init_from": trial.trial.config.get("init_from")}),
        recipe=config_without_paths(resolved(as_built(spec.steps, hub.any_surround))),
        size=spec.size,
        classes=spec.classes,
        plugins={plugin.entry: plugin.digest for plugin in plugins},
        warnings=tuple(model_warnings(trial, board, point if not calibration.referral_thresholds else None)),
        method=method,
        more_runs=tuple(runs[1:]),
        calibration=calibration,
    )
    files |= {
        MANIFEST: manifest.model_dump_json(indent=2).encode(),
        CARD: model_card(trial, board, manifest).encode(),
    }
    write_folder(folder, files | exported_files(plugins), force)
    return manifest
