"""Do the verdicts and intervals of `leaderboard --test` keep their promises? A seeded simulation.

    python -m benchmarks.calibration

A simulated grader sees each photo's true grade through noise, and is graded by rounding. The noise has parts
that belong to the patient (both eyes), the photo, the config and the run. Its size drifts with the seed,
with the epoch and, where folds differ in it, with the training set. Each run keeps its best epoch on
validation, and each table is judged by the same functions that the leaderboard calls.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr

from drsweep.classes import DR_GRADES
from drsweep.metrics import Floats, Labels
from drsweep.results.stats.answers import TrialAnswers
from drsweep.results.stats.bootstrap import Bootstrap, Estimate, contrast
from drsweep.results.stats.comparisons import Comparison, judge
from drsweep.results.stats.noise import Floor, Sample, table_floor, typical_seed_variance
from drsweep.store.predictions import Predictions

GRADES = np.arange(5)
PREVALENCE = np.array([0.45, 0.12, 0.2, 0.16, 0.07])
CUTS = GRADES[1:] - 0.5
EPOCHS = 4
SEEDS = 3
STUDIES = 12
ERROR = 1.0
"""The standard deviation of a typical grader's noise, in grades. It gives a QWK near 0.81."""
EPOCH_DRIFT = 0.03
SOURCE_ERRORS = np.array([0.8, 0.95, 1.1, 1.3])
"""How much noisier each source makes every grader under `leave_out`."""
SHARES = {"patient": 0.25, "photo": 0.25, "config and patient": 0.2, "config and photo": 0.1, "run": 0.2}
"""Of the noise's variance. What the configs share, pairing cancels. The rest it cannot."""

Kind = Literal["plain", "folds", "each", "leave_out"]


@dataclass(frozen=True)
class Scenario:
    kind: Kind
    photos: int
    """All the test photos. Validation has as many, but a sixth of each source under `leave_out`."""
    seed_drift: float = 0.01
    """The standard deviation, between seeds, of the logarithm of the noise's size."""
    training_drift: float = 0
    """The same between training sets, for one config. As much again is common to all configs."""
    recurring: float = 0.5
    """The share of that variance which comes with the training photos, and so recurs where folds overlap."""
    configs: int = 4

    @property
    def folds(self) -> int:
        return {"plain": 1, "leave_out": len(SOURCE_ERRORS)}.get(self.kind, 5)

    @property
    def rotates(self) -> bool:
        return self.kind in ("each", "leave_out")

    @property
    def trains_on(self) -> NDArray[np.bool_]:
        """Folds × parts. A fold holds out its own part and, under `each`, the next one."""
        ahead = (np.arange(self.folds) - np.arange(self.folds)[:, None]) % self.folds
        return np.asarray(ahead >= {"plain": 0, "each": 2}.get(self.kind, 1))

    @property
    def difficulty(self) -> Floats:
        return SOURCE_ERRORS if self.kind == "leave_out" else np.ones(self.folds)


def population_qwk(error: Floats) -> Floats:
    """Return the exact QWK, on endless photos, of graders whose noise has these sizes."""
    below = ndtr((CUTS - GRADES[:, None]) / np.asarray(error)[..., None, None])
    joint = PREVALENCE[:, None] * np.diff(below, prepend=0, append=1)
    penalty = (GRADES[:, None] - GRADES) ** 2
    return np.asarray(1 - (joint * penalty).sum((-2, -1)) / (joint.sum(-2) @ penalty @ PREVALENCE))


def qwk(label: Labels, answers: Labels) -> Floats:
    """Return the QWK along the last axis."""
    by_chance = (label**2).mean(-1) + (answers**2).mean(-1) - 2 * label.mean(-1) * answers.mean(-1)
    return np.asarray(1 - ((label - answers) ** 2).mean(-1) / by_chance)


class Photos:
    """Patients with two eyes each, mostly of the same grade, and what each config makes of them."""

    def __init__(self, generator: Generator, photos: int, configs: int) -> None:
        self.generator, self.patient = generator, np.arange(photos) // 2
        own, shared = generator.choice(5, size=(2, photos), p=PREVALENCE)
        self.label = np.where(generator.random(photos) < 0.9, shared[self.patient], own)
        common = self._noise("patient", "photo", 1)
        self.noise = common + self._noise("config and patient", "config and photo", configs)

    def _noise(self, of_patient: str, of_photo: str, count: int) -> Floats:
        patients, photos = self.generator.normal(size=(2, count, len(self.patient)))
        shared = np.sqrt(SHARES[of_patient]) * patients[:, self.patient]
        return np.asarray(shared + np.sqrt(SHARES[of_photo]) * photos)

    def answers(self, errors: Floats, rows: Labels) -> Labels:
        """Grade each fold's `rows`, with noise of these sizes: any axes × configs × folds."""
        own = self.generator.standard_normal((*errors.shape, rows.shape[1]), dtype=np.float32)
        noise = self.noise[:, rows] + np.sqrt(SHARES["run"]) * own
        return np.asarray(np.rint(self.label[rows] + errors[..., None] * noise).clip(0, 4), dtype=np.int64)


class Trained(NamedTuple):
    errors: Floats
    """Seeds × configs × folds: the size of the noise on the test photos, at the epoch that each run keeps."""
    reference: int
    test: Photos
    rows: Labels
    """Folds × their test photos."""


def train(generator: Generator, scenario: Scenario, errors: Sequence[float]) -> Trained:
    """Train a table. Its reference is its leader on validation or, where that would leak, its last row."""
    configs, folds, trains_on = len(errors), scenario.folds, scenario.trains_on
    of_parts, of_folds = generator.normal(0, scenario.training_drift, (2, 1 + configs, folds))
    recurring = of_parts @ trains_on.T / np.sqrt(trains_on[0].sum())
    training = np.sqrt(scenario.recurring) * recurring + np.sqrt(1 - scenario.recurring) * of_folds
    drift = training[0] + training[1:] + generator.normal(0, scenario.seed_drift, (SEEDS, configs, folds))
    sizes = np.array(errors)[:, None] * np.exp(
        drift + generator.normal(0, EPOCH_DRIFT, (EPOCHS, *drift.shape))
    )

    val, test = (Photos(generator, scenario.photos, configs) for _ in range(2))
    parts = np.arange(scenario.photos).reshape(folds, -1)
    if scenario.kind == "each":
        val, val_rows = test, np.roll(parts, -1, axis=0)
    elif scenario.kind == "leave_out":
        val, val_rows = test, np.array([parts[others, : parts.shape[1] // 6].ravel() for others in trains_on])
    else:
        val_rows = parts
    scores = qwk(val.label[val_rows], val.answers(sizes, val_rows))
    kept = np.take_along_axis(sizes, scores.argmax(0)[None], axis=0)[0] * scenario.difficulty
    if scenario.rotates:
        return Trained(kept, configs - 1, test, parts)
    return Trained(kept, int(scores.max(0).mean((0, 2)).argmax()), test, np.tile(parts.ravel(), (folds, 1)))


@dataclass(frozen=True)
class Table:
    samples: list[Sample]
    reference: int
    patients: int
    floor: Floor

    def differences(self, margin: float | None = None) -> dict[int, Comparison]:
        """Return each other config's judged difference from the reference, by its index."""
        others = [index for index in range(len(self.samples)) if index != self.reference]
        pairs = [[(1, self.samples[index]), (-1, self.samples[self.reference])] for index in others]
        found = [Comparison(contrast(terms, self.patients, self.floor)) for terms in pairs]
        return dict(zip(others, judge(found, "qwk", margin), strict=True))

    def score_of_reference(self) -> Estimate | None:
        return contrast([(1, self.samples[self.reference])], self.patients, self.floor)


def tables(scenario: Scenario, errors: Sequence[float], count: int) -> Iterator[Table]:
    generator = np.random.default_rng([scenario.photos, scenario.folds, round(1000 * sum(errors))])
    names = np.array([f"{number:06}" for number in range(scenario.photos)])
    bootstrap = Bootstrap(names, names[np.arange(scenario.photos) // 2], DR_GRADES)
    no_probabilities = np.empty((0, 5), dtype=np.float32)
    overlap = (scenario.trains_on[0].sum() - 1) / max(scenario.folds - 1, 1)
    for _ in range(count):
        kept, reference, test, rows = train(generator, scenario, errors)
        samples = []
        for answers in test.answers(kept, rows).swapaxes(0, 1):
            runs = [
                Predictions(
                    names[photos], names[:0], names[:0], test.label[photos], predicted, no_probabilities
                )
                for seed in answers
                for photos, predicted in zip(rows, seed, strict=True)
            ]
            samples.append(
                bootstrap.sample(TrialAnswers(runs, len(rows)), "qwk", scenario.kind == "each", overlap)
            )
        floor = table_floor(typical_seed_variance([sample.seeds for sample in samples]), samples)
        yield Table(samples, reference, bootstrap.patients, floor)


@cache
def true_qwk(scenario: Scenario, error: float) -> float:
    """Return a config's mean QWK over endless seeds, training sets and photos."""
    generator = np.random.default_rng(0)  # the same draws for each error, so differences are sharp
    return float(
        population_qwk(np.array([train(generator, scenario, [error] * 2).errors for _ in range(100)])).mean()
    )


def covers(estimate: Estimate | None, truth: float) -> bool:
    return estimate is not None and estimate.low <= truth <= estimate.high


def has_verdict(rows: Iterable[Comparison]) -> bool:
    return any(row.verdict in ("better", "worse") for row in rows)


class EqualConfigs(NamedTuple):
    tables_with_a_verdict: float
    tables_without_the_floor: float
    """With a verdict, if each config's spread between seeds were taken at face value."""
    coverage: float
    own_coverage: float
    """Of the interval around the reference's own score, which is the one that gets quoted."""
    half_width: float


def equal_configs(scenario: Scenario, count: int) -> EqualConfigs:
    outcomes: list[tuple[float, ...]] = []
    for table in tables(scenario, [ERROR] * scenario.configs, count):
        rows = table.differences().values()
        outcomes.append(
            (
                has_verdict(rows),
                has_verdict(replace(table, floor=replace(table.floor, seeds=0)).differences().values()),
                fmean(covers(row.estimate, 0) for row in rows),
                covers(table.score_of_reference(), true_qwk(scenario, ERROR)),
                fmean(row.estimate.high - row.estimate.value for row in rows if row.estimate),
            )
        )
    return EqualConfigs(*np.mean(outcomes, axis=0))


def ladders(scenario: Scenario, count: int) -> tuple[float, float]:
    """Return the share of ladders of equal configs with a verdict in some table, and with a finding."""
    simulated = tables(scenario, [ERROR] * scenario.configs, count * STUDIES)
    rows = [
        [row for table in islice(simulated, STUDIES) for row in table.differences().values()]
        for _ in range(count)
    ]
    return fmean(map(has_verdict, rows)), fmean(has_verdict(judge(each, "qwk")) for each in rows)


def error_for_gap(scenario: Scenario, gap: float) -> float:
    """Return the size of the noise of a config whose true QWK is lower by `gap`."""
    errors = np.geomspace(ERROR, 2.8 * ERROR, 7)
    return float(np.interp(gap, [true_qwk(scenario, ERROR) - true_qwk(scenario, e) for e in errors], errors))


def false_equivalence(scenario: Scenario, margin: float, count: int) -> float:
    """Return the share of tables with a false `equivalent`, if all configs but one lose the margin."""
    worse = error_for_gap(scenario, margin)
    margin = true_qwk(scenario, ERROR) - true_qwk(scenario, worse)  # exactly at the edge, the hardest case
    best, false = scenario.configs - 1, 0
    for table in tables(scenario, [worse] * best + [ERROR], count):
        rows = table.differences(margin).items()
        false += any(row.verdict == "equivalent" and best in (index, table.reference) for index, row in rows)
    return false / count


def one_worse_config(scenario: Scenario, gap: float, count: int) -> tuple[float, float]:
    """Return how often a config that is worse by `gap` is called worse, and its interval holds the gap."""
    worse = error_for_gap(scenario, gap)
    gap = true_qwk(scenario, ERROR) - true_qwk(scenario, worse)
    found, covered = 0, []
    for table in tables(scenario, [worse] + [ERROR] * (scenario.configs - 1), count):
        rows = table.differences()
        found += table.reference != 0 and rows[0].verdict == "worse"
        truths = dict.fromkeys(rows, gap) if table.reference == 0 else {0: -gap}
        covered += [covers(rows[index].estimate, truth) for index, truth in truths.items()]
    return found / count, float(np.mean(covered))


def smallest_gap_found(scenario: Scenario, half_width: float, count: int) -> tuple[float, float]:
    """Bisect on the gap for 80% power. Also returns the coverage over those steps."""
    low, high, steps = 1.4 * half_width, 3.2 * half_width, []
    for _ in range(5):
        middle = np.sqrt(low * high)
        steps.append(one_worse_config(scenario, middle, count))
        low, high = (middle, high) if steps[-1][0] < 0.8 else (low, middle)
    return np.sqrt(low * high), np.mean(steps, axis=0)[1]


SCENARIOS = (
    Scenario("plain", 100),
    Scenario("plain", 100, seed_drift=0.08, configs=12),
    Scenario("plain", 500, seed_drift=0.04, configs=2),
    Scenario("plain", 500, seed_drift=0.04),
    Scenario("plain", 2000, seed_drift=0.08),
    Scenario("folds", 100, training_drift=0.04),
    Scenario("folds", 500, training_drift=0.08),
    Scenario("each", 500),
    Scenario("each", 500, training_drift=0.04),
    Scenario("each", 500, training_drift=0.08),
    Scenario("each", 500, training_drift=0.04, recurring=1),
    Scenario("each", 500, training_drift=0.08, recurring=1),
    Scenario("leave_out", 480, training_drift=0.04),
    Scenario("leave_out", 480, training_drift=0.08),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=1000, help="simulated tables for each figure")
    parser.add_argument("--splits", nargs="+", choices=get_args(Kind), default=get_args(Kind))
    arguments = parser.parse_args()
    count = arguments.tables
    qwk_per_drift = float(population_qwk(np.exp([-0.005, 0.005]) * ERROR) @ [100, -100])
    print(
        "split      photos  configs  seed sd  training sd  recurring  false verdict  (no floor)  coverage"
        "     own  false equivalent  gap found 80%  coverage"
    )
    for scenario in (each for each in SCENARIOS if each.kind in arguments.splits):
        *equal, half_width = equal_configs(scenario, count)
        print(
            f"{scenario.kind:9}{scenario.photos:8}{scenario.configs:9}"
            f"{scenario.seed_drift * qwk_per_drift:9.3f}"
            f"{scenario.training_drift * qwk_per_drift:13.3f}{scenario.recurring:11.0%}",
            "{:14.1%}{:12.1%}{:10.1%}{:8.1%}".format(*equal),
            f"{false_equivalence(scenario, 2 * half_width, count):17.1%}",
            "{:14.3f}{:10.1%}".format(*smallest_gap_found(scenario, half_width, count // 5)),
            flush=True,
        )
    if "plain" in arguments.splits:
        shares = ladders(Scenario("plain", 100), count // 2)
        print(f"Ladders with a false verdict: {shares[0]:.1%}. With a false finding: {shares[1]:.1%}.")


if __name__ == "__main__":
    main()
