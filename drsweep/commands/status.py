"""`status` and `stop`: how each sweep of a store stands, and ending one that runs."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from drsweep.commands.context import Place, store_of, sweep_named
from drsweep.console import TerminalProgress
from drsweep.results.leaderboard.board import winners
from drsweep.results.leaderboard.build import rank_trials
from drsweep.store.base import PLAIN_NAME
from drsweep.store.hubs import HubSummary
from drsweep.store.inventory import StoreListing
from drsweep.store.leases import live_lease, stop_launcher
from drsweep.store.sweeps import (
    Revision,
    find_revision,
    launched_last,
    lost_revisions,
    revisions_of,
    sweep_names,
)
from drsweep.text import size_text


class StoreStatus(NamedTuple):
    store: str
    rows: list[dict[str, str]]
    sizes: dict[str, int]
    """Bytes, by the kind of file."""


def status(*, store: Place | None = None) -> StoreStatus:
    """List a store's sweeps and their revisions with their sizes, from any machine that sees it.

    Args:
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.status(store="s3://bucket/lab").rows
    """
    listing = StoreListing(store_of(store))
    return StoreStatus(listing.store.url, overview(listing), sizes_by_kind(listing))


def stop(sweep: Place, *, store: Place | None = None) -> bool:
    """End a running sweep and free its workers. Its runs keep their checkpoints, and `launch` goes on.

    Return whether it was running.

    Args:
        sweep: A sweep's name or file.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.stop("cct")
    """
    opened = store_of(store)
    name = sweep_named(opened, sweep).partition("@")[0]
    if not (PLAIN_NAME.fullmatch(name) and (lease := live_lease(opened, name))):
        find_revision(opened, name)
        return False
    TerminalProgress().note(f"Asking the launcher on {lease.host} to stop.")
    stop_launcher(opened, name)
    return True


def overview(listing: StoreListing) -> list[dict[str, str]]:
    rows, store, names = [], listing.store, sweep_names(listing.store)
    with ThreadPoolExecutor(16) as pool:  # each silent lease is watched for a few seconds
        leases = list(pool.map(partial(live_lease, store), names))
    for name, lease in zip(names, leases, strict=True):
        revisions = revisions_of(store, name)
        active = launched_last(revisions) if revisions and lease else None
        rows += [_describe(revision, revision is active, listing) for revision in revisions]
        for number in lost_revisions(store, name, revisions):
            blank = dict.fromkeys(("trials", "best val", "launched", "hub", "size"), "")
            rows.append({"sweep": f"{name}@{number}", "state": "damaged: launch it again", **blank})
    return rows


def sizes_by_kind(listing: StoreListing) -> dict[str, int]:
    """The bytes in the whole store, where each file counts once."""
    kinds = {"runs": "run", "hubs": "hub", "pretrained weights": "pretrained"}
    sizes = {title: listing.size_of(kind, listing.files[kind]) for title, kind in kinds.items()}
    sizes["other"] = sum(listing.sizes.values()) - sum(sizes.values())
    return sizes | {"smoke tests": sum(entry.size for entry in listing.store.entries("smoke"))}


def _describe(revision: Revision, is_active: bool, listing: StoreListing) -> dict[str, str]:
    board = rank_trials([revision])
    state, trials, objective = board.sweeps[0].state, board.sweeps[0].trials, board.metric
    phase: str = state.phase if state else "unknown" if trials else "not started"
    if phase == "running" and not is_active:
        phase = "interrupted"
    counts = Counter(trial.status for trial in trials)
    ended = len(trials) - counts["running"]
    planned = (state.possible_trials or state.planned_trials * (phase != "finished")) if state else 0
    begun = max((trial.number + 1 for trial in trials), default=0)
    leaders = winners(board.entries, board.tables)
    best = leaders[0].objective(objective) if len(leaders) == 1 else None
    runs = (run for trial in trials for run in trial.runs)
    return {
        "sweep": str(revision),
        "state": phase + (f", {counts['failed']} failed" if counts["failed"] else ""),
        "trials": f"{ended}/{max(planned, begun)}",
        "best val": "" if best is None else f"{objective} {best:.3f}",
        "launched": f"{state.launched.astimezone():%Y-%m-%d %H:%M}" if state else "",
        "hub": ", ".join(_hub_name(hub.summary) for hub in revision.record.hubs.values()),
        "size": size_text(listing.size_of("revision", [str(revision)]) + listing.size_of("run", runs)),
    }


def _hub_name(hub: HubSummary) -> str:
    return hub.name + (" (synthetic)" if hub.synthetic else "") + (" (leaky)" if hub.leaky else "")
