"""What only Python can ask for: DataFrames of predictions and histories, a torch module, an Optuna study."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.commands.leaderboard import leaderboard
from drsweep.errors import InputError
from drsweep.results.exports.photos import PredictionTables
from drsweep.results.inspection import runs_of

if TYPE_CHECKING:
    import optuna

    from drsweep.deploy.folder import ExportedModel

_OF_THE_RUN = ["sweep", "trial", "status", "seed", "fold", "run", "epoch"]


def predictions(
    sweep: Place | None = None,
    *,
    test: bool = False,
    top: int | None = None,
    ensemble: bool = False,
    tta: bool = False,
    both_eyes: bool = False,
    store: Place | None = None,
    address: str | None = None,
) -> pd.DataFrame:
    """Return each run's answer for each photo, as `--predictions` writes it. It holds photo and patient ids.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file. By default the sweep launched last.
        test: Add the test photos.
        top: Keep each table's best trials.
        ensemble: Average the probabilities of each trial's seeds and folds.
        tta: Average over each photo's flips and quarter turns. The first time, this runs the models.
        both_eyes: Blend each photo's probabilities with those of its patient's other photos.
        store: The folder or s3:// prefix that holds results.
        address: Where `tta` runs the models: a Ray cluster, or `inline` for this process.

    Example:
        drsweep.predictions("cct", test=True, top=1).query("label != predicted")
    """
    board = leaderboard(
        *filter(None, [sweep]),
        test=test,
        top=top,
        ensemble=ensemble,
        tta=tta,
        both_eyes=both_eyes,
        store=store,
        address=address,
    )
    tables = PredictionTables(board)
    frame: pd.DataFrame = pa.concat_tables([tables.schema.empty_table(), *tables]).to_pandas(
        use_threads=False
    )
    return frame.astype({"seed": "Int64", "fold": "Int64"})


def histories(sweep: Place | None = None, *, store: Place | None = None) -> pd.DataFrame:
    """Return a line for each epoch of each run, pruned and running ones included.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file. By default the sweep launched last.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.histories("cct").pivot(index="epoch", columns=["trial", "seed"], values="val_qwk").plot()
    """
    revision = find_sweep(store_of(store), sweep)
    trials = {str(trial.number): trial for trial in revision.trials()}
    views = revision.store.map(lambda number: runs_of(revision.store, trials[number]), trials)
    lines = []
    for trial, runs in zip(trials.values(), views, strict=True):
        for index, run in enumerate(runs):
            seed, fold = trial.seeds[index // trial.folds], index % trial.folds if trial.folds > 1 else None
            for epoch in run.history.epochs if run.history else ():
                about = [str(revision), trial.number, trial.status, seed, fold, run.id, epoch.number]
                lines.append(
                    dict(zip(_OF_THE_RUN, about, strict=True))
                    | epoch.model_dump(exclude={"number", "val", "predicted"})
                    | {f"val_{name}": value for name, value in epoch.val.items()}
                )
    return pd.DataFrame(lines, columns=None if lines else _OF_THE_RUN).astype({"fold": "Int64"})


def load_model(model: Place, *, plugin: Sequence[Place] = ()) -> "ExportedModel":
    """Return an exported model as a `torch.nn.Module` with a `preprocess` method. It is for research only.

    Args:
        model: A folder that `export` wrote.
        plugin: Files of code that the model needs, and that may be run.

    Example:
        drsweep.load_model("model").preprocess("eye.jpg")
    """
    from drsweep.deploy.folder import ExportedModel, ModelFolder

    return ExportedModel(ModelFolder(Path(model), [os.fspath(each) for each in plugin]))


def study(sweep: Place | None = None, *, store: Place | None = None) -> "optuna.Study":
    """Return a search's trials, with their learning curves, as an `optuna.Study` in memory.

    Values are on validation. Finalists on fresh seeds are left out, and each trial's user attribute
    `trial` is its number in drsweep. So `best_trial` is the search's best, and under `confirm` it need not
    be the leaderboard's winner. Changing the study changes nothing in the store.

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
