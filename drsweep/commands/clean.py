"""`clean` and `delete`: freeing space in a store."""

import sys
from collections.abc import Callable

from drsweep.commands.context import Place, store_of, sweep_named
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError, InputError
from drsweep.progress import announce
from drsweep.results.leaderboard.board import winners
from drsweep.results.leaderboard.build import rank_trials
from drsweep.store import Store
from drsweep.store.base import PLAIN_NAME
from drsweep.store.garbage import Garbage
from drsweep.store.holds import CLEANING, holding
from drsweep.store.keys import sweep_folder
from drsweep.store.removal import Removal
from drsweep.store.sweeps import find_revision, lost_revisions, revisions_of, sweep_names
from drsweep.text import printable, size_text


def clean(
    *,
    pruned: bool = False,
    top: int | None = None,
    dry_run: bool = False,
    yes: bool = False,
    store: Place | None = None,
) -> Removal:
    """Free space: remove the runs, hubs and weights that no sweep needs. It lists them, and asks.

    Args:
        pruned: Also remove the checkpoints of pruned trials, and the states kept for raising `epochs`.
        top: Also remove the weights of the trials outside each revision's best so many.
        dry_run: List what would go, and remove nothing.
        yes: Do not ask.
        store: The folder or s3:// prefix that holds results.

    Example:
        print(drsweep.clean(top=3, dry_run=True))
    """
    if top is not None and top < 1:
        raise InputError(f"--top must be at least 1, got {top}.")
    opened = store_of(store)

    def plan(garbage: Garbage) -> Removal:
        return garbage.unneeded(pruned, _outside_top(opened, top) if top else ())

    return _remove(opened, plan, dry_run, yes)


def delete(sweep: Place, *, dry_run: bool = False, yes: bool = False, store: Place | None = None) -> Removal:
    """Remove a sweep or one revision, with the runs that nothing else needs. It lists them, and asks.

    Args:
        sweep: A name or a sweep's file for all its revisions, or NAME@REVISION for one.
        dry_run: List what would go, and remove nothing.
        yes: Do not ask.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.delete("cct@1", yes=True)
    """
    opened = store_of(store)
    reference = sweep_named(opened, sweep)
    return _remove(opened, lambda garbage: garbage.of_revisions(_revisions(opened, reference)), dry_run, yes)


def _revisions(store: Store, reference: str) -> set[str]:
    """The titles of the revisions that are meant, damaged and half-deleted ones included."""
    name, at, number = reference.partition("@")
    children = store.children(sweep_folder(name)) if PLAIN_NAME.fullmatch(name) else []
    numbers = {stem for child in children if (stem := child.removesuffix(".deleted")).isdecimal()}
    if not (meant := numbers & {number} if at else numbers):
        find_revision(store, reference)
        raise InputError(f'"{reference}" names no revision. Write {name} for all of them.')
    return {f"{name}@{each}" for each in meant}


def _outside_top(store: Store, top: int) -> set[str]:
    """The runs that each revision which has them ranks below its best trials, or has pruned."""
    inside, outside = set[str](), set[str]()
    for name in sweep_names(store):
        revisions = revisions_of(store, name)
        if lost := lost_revisions(store, name, revisions):
            raise InputError(
                f"{name}@{min(lost)} is damaged, so its best trials are unknown. Launch it again or delete "
                "it, or clean without --top."
            )
        for revision in revisions:
            board = rank_trials([revision])
            best = [each for each in board.entries if (each.rank and each.rank <= top) or each.pareto]
            kept = {each.trial.number for each in best + winners(board.entries, board.tables)}
            for trial in revision.trials():
                is_settled = trial.status in ("completed", "pruned", "diverged", "infeasible")
                (outside if is_settled and trial.number not in kept else inside).update(trial.runs)
    return outside - inside


def _remove(store: Store, plan: Callable[[Garbage], Removal], dry_run: bool, yes: bool) -> Removal:
    """Plan a removal, ask, and carry it out. It plans again after the answer, as nothing was held."""
    agreed = None
    while True:
        if dry_run or not yes:
            agreed = plan(Garbage(store))
            if dry_run or not agreed.items:
                return agreed
            _ask(agreed)
        with holding(store, CLEANING) as holder, TerminalProgress() as progress:

            def report(done: int, total: int) -> None:
                holder.write(deleted=(done, total))
                announce("Files deleted", done, total)

            removal = plan(Garbage(store, holder.key))
            if agreed is None or removal.keys <= agreed.keys:
                removal.carry_out(report)
                return removal
            progress.note("The store has changed meanwhile.")


def _ask(removal: Removal) -> None:
    question = f"Remove this for good from {removal.store}, and free {size_text(removal.size)}? [y/N] "
    print(printable(f"{removal}\n{question}"), end="", file=sys.stderr, flush=True)
    try:
        answer = input()
    except (EOFError, OSError):
        raise InputError("\nNothing was removed, as there was no answer. Add --yes to go ahead.") from None
    if answer.strip().lower() not in ("y", "yes"):
        raise DrsweepError("Nothing was removed.")
