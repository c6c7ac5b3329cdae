"""Writing a trial's model as a folder that holds no photo, photo id or path."""

import hashlib
from pathlib import Path

from drsweep.config.hub_file import stored_spec
from drsweep.deploy.card import model_card, model_warnings
from drsweep.deploy.manifest import CARD, MANIFEST, WEIGHTS, Manifest
from drsweep.errors import InputError
from drsweep.hub.recipes import as_built
from drsweep.options import resolved
from drsweep.outputs import write_folder
from drsweep.plugins.export import exported_files
from drsweep.plugins.hubs import plugins_of
from drsweep.redact import config_without_paths
from drsweep.results.leaderboard.board import winners
from drsweep.results.leaderboard.build import build_leaderboard
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.tables.summary import damage_notes, is_whole, progress_text
from drsweep.runs.weights import complete_weights
from drsweep.store import Damaged, MissingKey
from drsweep.store.hubs import read_hub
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
    board = build_leaderboard([revision], top=1)
    (sweep,), (losses,) = board.sweeps, board.losses
    if losses.trials or losses.unlisted_finalists or (losses.state and revision.record.strategy == "ladder"):
        raise Damaged(" ".join([*damage_notes(board), "Until then, choose a trial with --trial."]))
    leaders = winners(board.entries, board.tables)
    if len(leaders) != 1:
        why = "its hubs have different validation photos" if leaders else "no trial has a score"
        raise InputError(f"{revision} has no winner, as {why}. Choose with --trial.")
    is_final = is_whole(sweep) and all(entry.trial.status != "failed" for entry in sweep.entries.values())
    unfinished = [] if is_final else [f"{progress_text(sweep)} This is only its best so far."]
    return leaders[0], unfinished + damage_notes(board)


def export_model(entry: Entry, folder: Path, force: bool = False) -> Manifest:
    """Write the trial's first run. Taking its best would make the card's validation score too high."""
    store, run = entry.revision.store, entry.runs[0]
    weights = complete_weights(store, run)
    try:
        hub = read_hub(store, run.hub)
        spec = stored_spec(store, hub)
        plugins = [*plugins_of(spec.steps), *(read_plugin(store, digest) for digest in run.plugins)]
    except MissingKey as error:
        raise MissingKey(f"{error} {MENDED_BY_LAUNCH}") from None
    manifest = Manifest(
        config=config_without_paths(run.config | {"init_from": entry.trial.config.get("init_from")}),
        recipe=config_without_paths(resolved(as_built(spec.steps, hub.any_surround))),
        size=spec.size,
        classes=spec.classes,
        thresholds=run.thresholds,
        plugins={plugin.entry: plugin.digest for plugin in plugins},
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        warnings=tuple(model_warnings(entry)),
    )
    files = {
        WEIGHTS: weights,
        MANIFEST: manifest.model_dump_json(indent=2).encode(),
        CARD: model_card(entry, manifest).encode(),
        **exported_files(plugins),
    }
    write_folder(folder, files, force)
    return manifest
