"""Having finished runs predict on a backend, and storing what they say. `evaluate` and `--tta` share this."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress

from drsweep.backends import INLINE, open_backend
from drsweep.backends.base import Backend
from drsweep.commands.context import Context, context_of
from drsweep.results.leaderboard.build import PredictTta
from drsweep.results.leaderboard.entries import Entry
from drsweep.results.stats.answers import joined
from drsweep.store import Store
from drsweep.store.evaluations import tta_key
from drsweep.store.hubs import HubRecord, SplitName, read_hub
from drsweep.store.integrity import is_whole
from drsweep.store.keys import run_key
from drsweep.store.predictions import Predictions, encode_predictions
from drsweep.store.runs import RunRecord, has_weights
from drsweep.text import counted


def predictions_by(
    context: Context,
    backend: Backend,
    runs: Sequence[RunRecord],
    hubs: Mapping[str, HubRecord],
    kept: frozenset[str] | None,
    tta: bool,
) -> Iterator[tuple[RunRecord, dict[SplitName, Predictions]]]:
    """Yield each run's predictions as they are finished. `hubs` has the photos for each training hub."""
    if not (runs := _with_weights(context, runs)):
        return
    from drsweep.runs.scoring import prediction_tasks

    tasks = []
    for name in dict.fromkeys(run.hub for run in runs):
        own = [run for run in runs if run.hub == name]
        tasks += prediction_tasks(context.store, own, hubs[name], kept, tta, context.address != INLINE)
    backend.check_shared(context.store, None)
    stage = "Predicting with TTA" if tta else "Scoring runs"
    context.progress.stage(stage, 0, len(tasks))
    results = {}
    for done, (index, result) in enumerate(backend.run_tasks("drsweep-evaluate", tasks, use_gpu=True), 1):
        context.progress.stage(stage, done, len(tasks))
        results[index], task = result, tasks[index]
        siblings = range(index - task.share, index - task.share + task.shares)
        if all(each in results for each in siblings):
            for run, *shares in zip(task.runs, *map(results.pop, siblings), strict=True):
                yield run, {split: joined([share[split] for share in shares]) for split in shares[0]}


def _with_weights(context: Context, runs: Sequence[RunRecord]) -> list[RunRecord]:
    by_id = {run.id: run for run in runs}
    are_kept = context.store.map(lambda run: has_weights(context.store, by_id[run]), by_id)
    if dropped := are_kept.count(False):
        context.progress.note(
            f"{counted(dropped, 'run')} cannot predict, as `drsweep clean --top` has removed the weights. "
            "Their trials lack these scores."
        )
    return list(compress(by_id.values(), are_kept))


def unpredicted(store: Store, runs_by_key: Mapping[str, RunRecord]) -> list[RunRecord]:
    """Return the runs whose file of predictions is missing or cut short."""
    are_whole = store.map(partial(is_whole, store), runs_by_key)
    return [run for run, whole in zip(runs_by_key.values(), are_whole, strict=True) if not whole]


def store_tta(context: Context, backend: Backend, runs: Sequence[RunRecord]) -> None:
    """Store the runs' predictions with TTA for their own validation and test photos."""
    hubs = {name: read_hub(context.store, name) for name in {run.hub for run in runs}}
    for run, splits in predictions_by(context, backend, runs, hubs, None, tta=True):
        context.store.write(tta_key(run.id), encode_predictions(splits))


def tta_predictor(store: Store, address: str | None) -> PredictTta:
    """Return what tables call under `--tta`. It starts nothing if all the predictions are stored."""

    def predict(entries: Sequence[Entry]) -> None:
        if runs := unpredicted(store, {tta_key(run.id): run for each in entries for run in each.runs}):
            from drsweep.commands.dispatch import run_or_submit  # slow to import, and seldom needed
            from drsweep.console import TerminalProgress

            store.check_writable()
            with TerminalProgress() as progress:
                context = context_of(store.url, None, address, progress)
                run_or_submit(_predict_tta, context, {"runs": [run.id for run in runs]})

    return predict


def _predict_tta(context: Context, runs: list[str]) -> None:
    with open_backend(context.address, context.progress) as backend:
        store_tta(context, backend, RunRecord.read_many(context.store, [*map(run_key, runs)]))
