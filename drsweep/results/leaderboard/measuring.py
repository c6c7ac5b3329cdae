"""Filling a leaderboard's rows with scores, intervals and differences, from one reading of each file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from drsweep.errors import InputError
from drsweep.results.leaderboard.answerer import Answerer
from drsweep.results.leaderboard.board import External, Leaderboard
from drsweep.results.leaderboard.entries import Entry, Split, read_runs
from drsweep.results.leaderboard.options import BoardOptions
from drsweep.results.leaderboard.reader import PhotoSet, PredictionReader, evaluations_for
from drsweep.results.leaderboard.scorer import FinalAnswers, TrialScorer
from drsweep.results.leaderboard.subgroups import Grouping
from drsweep.store.evaluations import Evaluation, evaluations_of, tta_key
from drsweep.store.runs import WeightsDropped, require_weights


class BoardMeasurer:
    def __init__(self, board: Leaderboard) -> None:
        """Check the board's options against its hubs, so that a mistake is told before any long work."""
        self._board, options = board, board.options
        self._reader = PredictionReader(board.sweeps[0].revision.store, options.method.tta)
        self._answerer = Answerer(self._reader, options.method, board.measured)
        self._grouping = Grouping(self._reader, options.by) if options.by else None
        self._shown = dict.fromkeys(row.entry for table in board.tables for row in table.rows)
        effects = [effect for table in board.tables for effect in table.effects]
        self._cells = dict.fromkeys(entry for effect in effects for entry in effect.switch.weights())
        # Rows that --top hides still count in the floor of the noise and in the correction of verdicts.
        hidden = (entry for table in board.tables for entry in table.hidden)
        self._repeated = dict.fromkeys(entry for entry in hidden if entry.rank and len(entry.trial.runs) > 1)
        self._check()

    @property
    def needed(self) -> list[Entry]:
        """The trials whose predictions may be read."""
        entries = [entry for entry in self._shown | self._cells | self._repeated if entry.completed]
        read_runs(entries)
        return entries

    def measure(self) -> Leaderboard:
        board, tables = self._board, self._board.tables
        entries = [entry for table in tables for entry in (*(row.entry for row in table.rows), *table.hidden)]
        stored = {str(sweep.revision): evaluations_of(sweep.revision) for sweep in board.sweeps}
        scored: dict[str, dict[Entry, Evaluation]] = {}
        for entry in entries:
            for each in evaluations_for(entry, stored[str(entry.revision)], board.options.method.tta):
                scored.setdefault(each.name, {})[entry] = each
        if board.options.margin and board.split != "test" and not scored:
            raise InputError("--margin: verdicts are drawn on test photos or another dataset. Add --test.")
        own = {split: self._scorer(split, dict.fromkeys(entries, split)) for split in board.splits}
        external = {name: self._scorer("test", scored[name]) for name in sorted(scored)}
        self._read([*own.values(), *external.values()])
        for table in tables:
            rows = {row.entry: row for row in table.rows}
            for split, scorer in own.items():
                for entry, scoring in scorer.scorings(table).items():
                    rows[entry].scorings[split] = scoring
                effects = [scorer.comparer.contrast(effect.switch.weights()) for effect in table.effects]
                for effect, comparison in zip(table.effects, scorer.comparer.judge(effects), strict=True):
                    effect.comparisons[split] = comparison
            for name, scorer in external.items():
                for entry, scoring in scorer.scorings(table).items():
                    rows[entry].external[name] = External(**vars(scoring), evaluation=scored[name][entry])
        names = {each.name for evaluations in stored.values() for each in evaluations}
        return replace(
            board,
            without_tta=tuple(sorted(names - scored.keys())) if board.options.method.tta else (),
            comparers={split: scorer.comparer for split, scorer in own.items()},
        )

    def _scorer(self, split: Split, photo_sets: Mapping[Entry, PhotoSet]) -> TrialScorer:
        return TrialScorer(self._board, split, FinalAnswers(self._answerer, photo_sets), self._grouping)

    def _read(self, scorers: Sequence[TrialScorer]) -> None:
        """Let each scorer, from that of validation on, read the trials that it will be asked about."""
        is_plain = replace(self._board.options, reference=None, margin=None) == BoardOptions()
        # The records of hidden rows hold all that a plain table needs of their validation photos.
        wanted = dict.fromkeys(self._repeated, scorers[1:] if is_plain else scorers)
        wanted |= dict.fromkeys(self._cells | self._shown, scorers)
        readers = {entry: [s for s in each if entry in s.photo_sets] for entry, each in wanted.items()}
        read_runs(entry for entry, each in readers.items() if each)
        photo_sets = {e: [s.photo_sets[e] for s in each] for e, each in readers.items() if each}
        for entry in self._reader.prefetching(photo_sets):
            for scorer in readers[entry]:
                scorer.read(entry, entry in self._shown)

    def _check_weights(self) -> None:
        """A row that cannot be predicted with TTA would look damaged, and no launch would mend it."""
        store, entries = self._board.sweeps[0].revision.store, [*(self._shown | self._cells)]
        read_runs(entries)
        runs = {tta_key(run.id): run for entry in entries for run in entry.runs}
        missing = [key for key, exists in zip(runs, store.map(store.exists, runs), strict=True) if not exists]
        try:
            store.map(lambda key: require_weights(store, runs[key]), missing)
        except WeightsDropped as error:
            raise WeightsDropped(f"--tta: {error} With --top, only the best trials need weights.") from None

    def _check(self) -> None:
        options = self._board.options
        if options.method.tta:
            self._check_weights()
        own_metrics = list(dict.fromkeys(name for entry in self._shown for name in entry.own_metrics))
        for entry in {entry.trial.hub: entry for entry in self._shown}.values():
            options.check_metrics(entry.hub.name, entry.hub.classes, own_metrics)
            if self._grouping:
                self._grouping.check(entry)
            if options.method.both_eyes:
                patients = [
                    line.patient for line in self._reader.ledger(entry, "val").values() if line.patient
                ]
                if len(set(patients)) == len(patients):
                    raise InputError(
                        f"--both-eyes: hub {entry.hub.name} knows no patient with two photos. Leave the "
                        "option out, or give its source a `patient` column or a `patient_pattern`."
                    )
        completed = [entry for entry in self._shown | self._repeated if entry.completed]
        if options.method.ensemble and completed and all(len(entry.trial.runs) == 1 for entry in completed):
            raise InputError(
                "--ensemble: each trial has one run, so there is nothing to average. Launch with more "
                "`seeds`, or confirm the search."
            )
