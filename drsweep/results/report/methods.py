"""A methods section for a paper, written from the store's records. What they do not say is left out."""

from collections import Counter
from collections.abc import Iterator

from drsweep import __version__
from drsweep.dotted import flatten
from drsweep.options import Json
from drsweep.results.leaderboard.board import Leaderboard, ladder_steps
from drsweep.results.leaderboard.entries import Entry, SweepResults
from drsweep.results.report import photo_methods
from drsweep.results.report.flow import PhotoFlow
from drsweep.results.stats.bootstrap import RESAMPLES
from drsweep.results.tables.answering_notes import answering_notes
from drsweep.results.tables.captions import resampled_unit
from drsweep.results.tables.names import TrialNames, settings
from drsweep.results.tables.summary import is_whole, limit_reached
from drsweep.results.tables.winner import Winner
from drsweep.results.tables.wording import metric_name, referable_text
from drsweep.search.optuna_search import Optuna
from drsweep.store.hubs import HubRecord
from drsweep.store.sweeps import Trial
from drsweep.text import counted, one_line, with_and

_USUAL_NAMES = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD", "cross_entropy": "cross-entropy"}
_STRATEGIES = {
    "optuna": "An Optuna search",
    "grid": "A grid",
    "ladder": "A ladder",
    "ablation": "An ablation",
}
_FURTHER_OPTIONS = ("grad_clip", "ema", "class_weights", "oversample", "micro_batch")


def methods(
    board: Leaderboard, winner: Winner, record: HubRecord | None, flow: PhotoFlow | None
) -> list[tuple[str, str]]:
    """Return each topic with its sentences. `record` and `flow` are None where the store has lost them."""
    entry = winner.row.entry
    topics = {
        "Data": photo_methods.data(winner.row, flow),
        "Split": photo_methods.split(entry.hub, record, flow),
        "Preprocessing": photo_methods.preprocessing(entry, record),
        "Training": _training(entry),
        "Selection": [*_what_was_tried(board), *_selection(board, winner)],
        "Statistics": _statistics(board, winner),
        "Software": _software(entry),
    }
    return [(topic, one_line(" ".join(sentences))) for topic, sentences in topics.items()]


def _training(entry: Entry) -> Iterator[str]:
    config, trial = entry.config, entry.trial
    size = f", with {entry.runs[0].cost.parameters:,} parameters" if entry.runs else ""
    yield f"The model was {_component(config['model'])}{size}."
    if start := config.get("init_from"):
        yield f"It started from the weights of an earlier trial ({start})."
    patience = config.get("early_stopping")
    length = f"{'up to ' * bool(patience)}{counted(config['epochs'], 'epoch')}"
    batches = f" in batches of {config['batch_size']:,}" if "batch_size" in config else ""
    parts = [f"{_component(config[key], key)}" for key in ("loss", "optimizer", "schedule") if key in config]
    yield f"It was trained for {length}{batches}, with {with_and(parts)}."
    if patience:
        yield f"Training stopped after {counted(patience, 'epoch')} without a better validation score."
    if (share := config.get("train_fraction", 1)) < 1:
        yield f"It used {100 * share:.3g}% of each class's training photos."
    if augment := config.get("augment"):
        used = _options({key: value for key, value in augment.items() if value})
        yield f"It used online augmentation ({used})." if used else "There was no online augmentation."
    if further := _options({key: config[key] for key in _FURTHER_OPTIONS if config.get(key)}):
        yield f"Further settings were: {further}."
    folds = f" in each of {trial.folds} folds" * (trial.folds > 1)
    yield f"Training was run with {counted(len(trial.seeds), 'seed')}{folds}."


def _what_was_tried(board: Leaderboard) -> Iterator[str]:
    sweep, axes = board.sweeps[0], TrialNames(board).axes
    tried = [entry.trial for entry in sweep.entries.values() if entry.trial.confirms is None]
    kind = _STRATEGIES.get(sweep.revision.record.strategy, "The sweep")
    endings = Counter(trial.status for trial in tried if trial.status != "completed")
    unscored = ", ".join(f"{count:,} {status}" for status, count in endings.most_common())
    yield (
        f"{kind} tried {counted(len(tried), 'configuration')}{f' ({unscored})' * bool(unscored)}"
        f"{f', which differed in {with_and(axes)}' * bool(axes)}."
    )
    if sweep.state and sweep.revision.record.strategy == "optuna":
        yield _sampler_and_pruner(sweep, tried)
    if remembered := sum(len(trial.drawn.get("memory", ())) for trial in tried):
        yield f"It also learned from {counted(remembered, 'trial')} of earlier sweeps."
    if sweep.state and not is_whole(sweep):
        yield "It was cut short by its budget." if limit_reached(sweep) else "It has not come to its end."


def _sampler_and_pruner(sweep: SweepResults, tried: list[Trial]) -> str:
    search = (sweep.state.file.get("search") if sweep.state else None) or {}
    sampler, pruner = (flatten(search).get(key) for key in ("sampler", "pruner"))
    if any(trial.drsweep == "0.1.0" for trial in tried):
        sampler = "tpe"
    sampler = str(sampler or Optuna.sampler.name).lower()
    if sampler == "rank_gp" and len(sweep.revision.record.objectives) > 1:
        sampler = "tpe"
    pruning = f", and its pruner was {pruner or Optuna.pruner.name}" * any(
        t.status == "pruned" for t in tried
    )
    return one_line(f"Its sampler was {sampler}{pruning}.")


def _selection(board: Leaderboard, winner: Winner) -> Iterator[str]:
    entry, objective = winner.row.entry, f"validation {metric_name(board.objective)}"
    yield f"Each run kept its epoch with the best {objective}."
    if any(run.thresholds for run in entry.runs):
        yield "The thresholds between grades were fitted on validation."
    if any(losses.state or losses.trials for losses in board.losses):
        yield "Some of the sweep's records are lost, so this account is incomplete."
    elif entry.hub.rotation:
        yield "As every photo was tested, no configuration was chosen by its score."
    elif steps := ladder_steps(winner.tables):
        yield (
            f"Each study, of {len(steps)} in all, varied one setting and passed its pick on to the next. "
            f"Picks went by {objective}, or by cost within any stated tolerance."
        )
        if pinned := sum(table.pinned for table, _ in steps):
            yield f"The sweep's file fixed {counted(pinned, 'pick')} instead."
        yield "The model described is the last pick."
    elif entry.trial.confirms is not None:
        finalists = [e.trial for e in board.sweeps[0].entries.values() if e.trial.confirms is not None]
        yield (
            f"The best {len(finalists)} were trained again on fresh seeds, and the model described had the "
            f"best mean {objective} on those."
        )
        if stopped := sum(trial.status == "pruned" for trial in finalists):
            yield f"Being clearly behind another, {counted(stopped, 'finalist')} did not get all its seeds."
    else:
        yield f"The model described had the best {objective}."
    if not entry.hub.rotation and not entry.hub.leaky:
        yield "No automatic choice used the test photos."


def _statistics(board: Leaderboard, winner: Winner) -> Iterator[str]:
    entry = winner.row.entry
    if entry.hub.classes.referable_from is not None:
        yield f"Sensitivity and specificity are for {referable_text(entry.hub.classes)}."
    if "qwk" in board.measured:
        yield "QWK is Cohen's kappa with quadratic weights."
    yield from answering_notes(board)
    if profile := winner.row.profiles[board.split]:
        sources = [f"{RESAMPLES:,} bootstrap resamples of {resampled_unit([profile])}"]
        sources += ["the seeds"] * (len(entry.trial.seeds) > 1)
        sources += ["the folds' training photos"] * (entry.trial.folds > 1)
        yield f"The 95% intervals are Student's t, with the variance from {with_and(sources)}."
    rows = [row for table in winner.tables for row in table.rows]
    found = [each.comparison for row in rows for each in (*row.scorings.values(), *row.external.values())]
    if any(each and each.estimate for each in found):
        yield f"Configurations were compared in {metric_name(board.metric)}, on the same resamples."
    if any(each and each.verdict for each in found):
        yield "Tests were two-sided at the 5% level, with Holm's correction within each table."
        if margin := board.options.margin:
            yield f"Equivalence within ±{margin:g} was judged by two one-sided tests, corrected likewise."
    if board.split == "val":
        yield "Validation scores are exploratory, as the same photos made the choices."


def _software(entry: Entry) -> Iterator[str]:
    def recorded(key: str) -> str:
        values = {str(run.provenance[key]) for run in entry.runs if key in run.provenance}
        return with_and(sorted("a CPU" if value == "cpu" else value for value in values))

    names = {"drsweep": "drsweep", "torch": "PyTorch", "python": "Python"}
    if versions := [f"{name} {recorded(key)}" for key, name in names.items() if recorded(key)]:
        setting = {"on": recorded("device"), "in": recorded("precision")}
        where = "".join(f", {word} {value}" for word, value in setting.items() if value)
        yield f"The model was trained with {with_and(versions)}{where}."
    yield f"The results were computed with drsweep {__version__}."


def _component(block: Json, kind: str = "") -> str:
    """Return such as `the Adam optimizer (lr 1e-3)`."""
    name = _USUAL_NAMES.get(block["name"], str(block["name"]))
    options = _options({key: value for key, value in block.items() if key != "name"})
    return (f"the {name} {kind}" if kind else name) + f" ({options})" * bool(options)


def _options(block: Json) -> str:
    """List what is set. A drawn number keeps four digits here, where a row's name gives it two."""
    flat = {key: float(f"{v:.4g}") if isinstance(v, float) else v for key, v in flatten(block).items()}
    return ", ".join(settings(flat, [key for key, value in flat.items() if value not in (None, "", [])]))
