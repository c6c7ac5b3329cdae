"""Do the verdicts and intervals of `leaderboard --test` keep their promises? A seeded simulation.

    python -m benchmarks.calibration

A simulated grader sees each photo's true grade through noise, and is graded by rounding. The noise has parts
that belong to the patient (both eyes), the photo, the config and the run. Its size drifts from seed to
seed and from epoch to epoch. Each run keeps its best epoch on validation, and each table is compared with
its leader on validation, by the same functions that the leaderboard calls.
"""

import argparse
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtr

from drsweep.classes import DR_GRADES
from drsweep.metrics import Labels, weighted_scores
from drsweep.results.stats.bootstrap import Bootstrap, Estimate, Sample, contrast, typical_seed_variance
from drsweep.results.stats.comparisons import Comparison, judge
from drsweep.store.predictions import Predictions

Floats = NDArray[np.float64]

GRADES = np.arange(5)
PREVALENCE = np.array([0.45, 0.12, 0.2, 0.16, 0.07])
CUTS = GRADES[1:] - 0.5
EPOCHS = 4
SEEDS = 3
ERROR = 1.0
"""The standard deviation of a typical grader's noise, in grades. It gives a QWK near 0.81."""
EPOCH_DRIFT = 0.03
SHARES = {"patient": 0.25, "photo": 0.25, "config and patient": 0.2, "config and photo": 0.1, "run": 0.2}
"""Of the noise's variance. What the configs share, pairing cancels. The rest it cannot."""


@dataclass(frozen=True)
class Scenario:
    photos: int
    """In the validation split, and as many in the test split."""
    seed_drift: float
    """The standard deviation, between seeds, of the logarithm of the noise's size."""
    configs: int = 4


@dataclass(frozen=True)
class Outcome:
    seed_spread: float
    tables_with_a_verdict: float
    coverage: float
    leader_coverage: float
    """Of the interval around the leader's own score, which is the one that gets quoted."""
    verdicts_without_floor: float
    """If each config's spread between seeds were taken at face value."""
    coverage_without_floor: float
    leader_coverage_without_floor: float


def population_qwk(error: Floats) -> Floats:
    """The exact QWK, on endless photos, of graders whose noise has these sizes."""
    below = ndtr((CUTS - GRADES[:, None]) / np.asarray(error)[..., None, None])
    joint = PREVALENCE[:, None] * np.diff(below, prepend=0, append=1)
    penalty = (GRADES[:, None] - GRADES) ** 2
    return np.asarray(1 - (joint * penalty).sum((-2, -1)) / (joint.sum(-2) @ penalty @ PREVALENCE))


@cache
def patient_names(photos: int) -> NDArray[np.str_]:
    return np.array([f"{photo // 2:09}" for photo in range(photos)])


class Split:
    """Photos of patients with two eyes each, mostly of the same grade."""

    def __init__(self, generator: Generator, photos: int) -> None:
        self.generator, self.patient = generator, np.arange(photos) // 2
        self.names = patient_names(photos)
        own, shared = generator.choice(5, size=(2, photos), p=PREVALENCE)
        self.label = np.where(generator.random(photos) < 0.9, shared[self.patient], own)
        self.common = self._noise("patient", "photo")

    def _noise(self, of_patient: str, of_photo: str) -> Floats:
        patients, photos = self.generator.normal(size=(2, len(self.patient)))
        shared = np.sqrt(SHARES[of_patient]) * patients[self.patient]
        return np.asarray(shared + np.sqrt(SHARES[of_photo]) * photos)

    def answers(self, errors: Floats) -> Labels:
        """One config's grades of all photos, for runs or epochs whose noise has these sizes."""
        own = np.sqrt(SHARES["run"]) * self.generator.normal(size=(*errors.shape, len(self.label)))
        noise = self.common + self._noise("config and patient", "config and photo") + own
        return np.asarray(np.digitize(self.label + errors[..., None] * noise, CUTS))

    def predictions(self, answers: Labels) -> Predictions:
        unused = np.empty((len(answers), 5), dtype=np.float32)
        return Predictions(self.names, self.names, self.names, self.label, answers, unused)

    def qwk(self, answers: Labels) -> float:
        once = np.ones((1, len(answers)), dtype=np.float32)
        return weighted_scores("qwk", self.predictions(answers), once, DR_GRADES).item()


def train(generator: Generator, scenario: Scenario, val: Split, error: float) -> tuple[Floats, float]:
    """The noise's size at the epoch that each seed keeps, and the mean validation score."""
    drift = generator.normal(0, scenario.seed_drift, (SEEDS, 1)) + generator.normal(
        0, EPOCH_DRIFT, (SEEDS, EPOCHS)
    )
    errors = error * np.exp(drift)
    scores = np.array([[val.qwk(epoch) for epoch in run] for run in val.answers(errors)])
    return errors[np.arange(SEEDS), scores.argmax(1)], scores.max(1).mean()


@cache
def bootstrap_of(photos: int) -> Bootstrap:
    return Bootstrap(patient_names(photos), DR_GRADES, "qwk")


def table(generator: Generator, scenario: Scenario, errors: Sequence[float]) -> tuple[list[Sample], int]:
    """The configs' samples on the test split, and the index of the leader on validation."""
    val, test = Split(generator, scenario.photos), Split(generator, scenario.photos)
    kept, val_scores = zip(*(train(generator, scenario, val, error) for error in errors), strict=True)
    runs = [[test.predictions(answers) for answers in test.answers(each)] for each in kept]
    return [bootstrap_of(scenario.photos).sample(each) for each in runs], int(np.argmax(val_scores))


def compare(
    scenario: Scenario, samples: Sequence[Sample], leader: int, floor: bool = True
) -> dict[int, Comparison]:
    """Each other config's judged difference from the leader, by its index."""
    others = {index: sample for index, sample in enumerate(samples) if index != leader}
    patients = bootstrap_of(scenario.photos).patients
    least = seed_floor(samples) if floor else 0
    estimates = [contrast([(1, each), (-1, samples[leader])], patients, least) for each in others.values()]
    return dict(zip(others, judge([Comparison(each) for each in estimates], "qwk"), strict=True))


def score_of_leader(
    scenario: Scenario, samples: Sequence[Sample], leader: int, floor: bool
) -> Estimate | None:
    patients = bootstrap_of(scenario.photos).patients
    return contrast([(1, samples[leader])], patients, seed_floor(samples) if floor else 0)


def seed_floor(samples: Sequence[Sample]) -> float:
    return typical_seed_variance([sample.seeds for sample in samples])


def covers(estimate: Estimate | None, truth: float) -> bool:
    return estimate is not None and estimate.low <= truth <= estimate.high


def equal_configs(scenario: Scenario, tables: int) -> Outcome:
    generator = np.random.default_rng([scenario.photos, scenario.configs])
    simulated = [table(generator, scenario, [ERROR] * scenario.configs) for _ in range(tables)]

    def errors(floor: bool) -> tuple[float, float, float]:
        judged = [compare(scenario, *each, floor).values() for each in simulated]
        verdicts = [any(row.verdict in ("better", "worse") for row in rows) for rows in judged]
        covered = [covers(row.estimate, 0) for rows in judged for row in rows]
        truth = true_qwk(scenario, ERROR)
        leaders = [covers(score_of_leader(scenario, *each, floor), truth) for each in simulated]
        return float(np.mean(verdicts)), float(np.mean(covered)), float(np.mean(leaders))

    variances = [sample.seeds.var(ddof=1) for samples, _ in simulated for sample in samples]
    return Outcome(np.sqrt(np.mean(variances)), *errors(floor=True), *errors(floor=False))


@cache
def true_qwk(scenario: Scenario, error: float) -> float:
    """A config's mean QWK over endless seeds and photos, with its epoch chosen on validation."""
    generator = np.random.default_rng(0)  # the same draws for each error, so differences are sharp
    kept = [train(generator, scenario, Split(generator, scenario.photos), error)[0] for _ in range(200)]
    return float(population_qwk(np.concatenate(kept)).mean())


def one_worse_config(scenario: Scenario, worse_error: float, tables: int) -> tuple[float, float, float]:
    """The true gap, how often the worse config is called worse, and how often its interval holds the gap."""
    generator = np.random.default_rng([scenario.photos, round(worse_error * 1000)])
    gap = true_qwk(scenario, ERROR) - true_qwk(scenario, worse_error)
    found, covered = 0, []
    for _ in range(tables):
        samples, leader = table(generator, scenario, [worse_error] + [ERROR] * (scenario.configs - 1))
        rows = compare(scenario, samples, leader)
        found += leader != 0 and rows[0].verdict == "worse"
        for index, row in rows.items():
            if 0 in (index, leader):
                covered.append(covers(row.estimate, gap if leader == 0 else -gap))
    return gap, found / tables, float(np.mean(covered))


def smallest_gap_found(scenario: Scenario, tables: int) -> tuple[float, float]:
    """Bisects on the worse config's noise for 80% power. Also gives the coverage over those steps."""
    low, high, steps = 1.0, 2.6, []
    for _ in range(6):
        middle = np.sqrt(low * high)
        steps.append(one_worse_config(scenario, middle, tables))
        low, high = (middle, high) if steps[-1][1] < 0.8 else (low, middle)
    return true_qwk(scenario, ERROR) - true_qwk(scenario, np.sqrt(low * high)), np.mean(steps, axis=0)[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=1000, help="simulated tables for each line")
    parser.add_argument("--photos", type=int, nargs="+", default=[100, 2000], help="sizes of the test split")
    arguments = parser.parse_args()
    equal = "  any verdict  coverage  leader's"
    print(f"{'':24}{'all equal':>33}{'without the floor':>33}{'one config worse':>25}")
    print(f"photos  configs  seed sd{equal}{equal}  gap found 80%  coverage")
    for photos in arguments.photos:
        for scenario in (Scenario(photos, seed_drift=0.01), Scenario(photos, seed_drift=0.08)):
            for configs in (scenario.configs, 12):
                outcome = equal_configs(replace(scenario, configs=configs), arguments.tables)
                line = ("{:6}{:9}{:9.3f}" + "{:13.1%}{:10.1%}{:10.1%}" * 2).format(
                    photos, configs, *astuple(outcome)
                )
                if configs == scenario.configs:
                    line += "{:15.3f}{:10.1%}".format(*smallest_gap_found(scenario, arguments.tables // 5))
                print(line, flush=True)


if __name__ == "__main__":
    main()
