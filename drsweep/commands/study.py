"""`study`: a search as an Optuna study, for Optuna's own plots and dashboard."""

from typing import TYPE_CHECKING

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.errors import InputError

if TYPE_CHECKING:
    import optuna


def study(sweep: Place | None = None, *, store: Place | None = None) -> "optuna.Study":
    """Return a search's trials, with their learning curves, as an `optuna.Study` in memory.

    Values are on validation. Finalists on fresh seeds are left out, and each trial's user attribute
    `trial` is its number in drsweep. Changing the study changes nothing in the store.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file. By default the sweep launched last.
        store: The folder or s3:// prefix that holds results.

    Example:
        optuna.visualization.matplotlib.plot_intermediate_values(drsweep.study("cct"))
    """
    from drsweep.search.optuna_study import as_optuna_trial, new_study

    revision = find_sweep(store_of(store), sweep)
    if (strategy := revision.record.strategy) != "optuna":
        raise InputError(
            f"{revision} has the strategy {strategy}, and only `optuna` makes a study. "
            "drsweep.leaderboard gives any sweep's trials as a DataFrame."
        )
    objectives = revision.record.objectives
    searched = (trial for trial in revision.trials() if trial.confirms is None)
    result = new_study(objectives, str(revision))
    result.add_trials(as_optuna_trial(trial, objectives, whole_curve=True) for trial in searched)
    return result
