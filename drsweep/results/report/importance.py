"""Optuna's importances of a search's axes, from the stored trials."""

import warnings
from collections.abc import Sequence

from drsweep.redact import label_without_paths
from drsweep.results.leaderboard.entries import Entry

MIN_TRIALS = 8
_GOOD_TRIALS = 5  # Optuna's advice for a stable estimate


def importances(entries: Sequence[Entry]) -> dict[str, float]:
    """Return shares that sum to one, largest first, or none with too few trials or only one axis.

    PED-ANOVA asks how the best trials' values differ from all trials'. So pruned and diverged trials
    count, as not among the best: without them, a value that is always pruned would seem never tried.
    Finalists do not count, as they would repeat the best configs' values.
    """
    ended = [e for e in entries if e.trial.status in ("completed", "pruned", "diverged")]
    drawn = [entry for entry in ended if entry.trial.drawn.get("params") and entry.trial.confirms is None]
    ranked = sum(entry.rank is not None for entry in drawn)
    good = min(ranked, len(drawn) // 3, max(_GOOD_TRIALS, len(drawn) // 10))
    axes = {axis for entry in drawn for axis in entry.trial.drawn["params"]}
    if len(drawn) < MIN_TRIALS or good < 2 or len(axes) < 2:
        return {}

    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study()
    for entry in drawn:
        written = entry.trial.drawn["distributions"]
        distributions = {
            name: optuna.distributions.json_to_distribution(each) for name, each in written.items()
        }
        place = entry.rank or len(entries) + 1
        params = entry.trial.drawn["params"]
        study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=place))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about conditional axes that were rarely drawn
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=(good - 0.5) / len(drawn))
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    names = sorted(shares, key=lambda name: (-shares[name], name))
    return {label_without_paths(name): shares[name] for name in names}
