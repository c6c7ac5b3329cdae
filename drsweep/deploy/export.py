"""Writing a trial's model as a folder that holds no photo, photo id or path."""

import hashlib
from pathlib import Path

from drsweep.config.parse import parse
from drsweep.deploy.card import model_card
from drsweep.deploy.manifest import CARD, MANIFEST, PLUGIN_FOLDER, WEIGHTS, Manifest
from drsweep.errors import InputError
from drsweep.hub.spec import HubSpec
from drsweep.options import resolved
from drsweep.outputs import write_folder
from drsweep.results.entries import Entry
from drsweep.results.inspection import find_trial
from drsweep.results.leaderboard import build_leaderboard
from drsweep.results.privacy import config_without_paths
from drsweep.results.winner import winners
from drsweep.results.wording import hub_warnings
from drsweep.store.hubs import read_hub
from drsweep.store.plugins import read_plugin
from drsweep.store.sweeps import Revision


def choose_entry(revision: Revision, number: int | None) -> Entry:
    """That trial, or else the winner on validation: a ladder's last pick, or the leader."""
    if number is not None:
        entry = Entry(revision, find_trial(revision, number))
    else:
        board = build_leaderboard([revision], top=1)
        leaders = winners(board.entries, board.tables)
        if len(leaders) != 1:
            why = "its hubs have different validation photos" if leaders else "no trial has a score"
            raise InputError(f"{revision} has no winner, as {why}. Choose with --trial.")
        (entry,) = leaders
    if not entry.completed:
        trial = entry.trial
        raise InputError(
            f"Trial {trial.number} has no weights: its status is {trial.status}. Choose another."
        )
    return entry


def export_model(entry: Entry, folder: Path, force: bool = False) -> None:
    """Write the trial's first run. Taking its best would make the card's validation score too high."""
    write_folder(folder, _files(entry), force)


def _files(entry: Entry) -> dict[str, bytes]:
    store, run = entry.revision.store, entry.runs[0]
    spec = parse(HubSpec, read_hub(store, run.hub).spec)
    weights = store.read(run.file("weights.safetensors"))
    plugins = [read_plugin(store, digest) for digest in run.plugins]
    manifest = Manifest(
        config=config_without_paths(run.config),
        recipe=resolved(spec.steps),
        size=spec.size,
        classes=spec.classes,
        thresholds=run.thresholds,
        plugins={plugin.entry: plugin.digest for plugin in plugins},
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        warnings=tuple(hub_warnings([entry.hub])),
    )
    return {
        WEIGHTS: weights,
        MANIFEST: manifest.model_dump_json(indent=2).encode(),
        CARD: model_card(entry, manifest).encode(),
        **{
            f"{PLUGIN_FOLDER}/{name}": text.encode()
            for plugin in plugins
            for name, text in plugin.files.items()
        },
    }
