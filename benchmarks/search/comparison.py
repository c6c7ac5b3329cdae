"""Replaying one case, and summing up many."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from joblib import Memory
from threadpoolctl import threadpool_limits

from benchmarks.search.curves import Array, RecordedTask, Trace, read_tasks, replay
from benchmarks.search.peers import PEERS
from benchmarks.search.scheduled import MemoryStore, ScheduledSearch, stored_in, sweep_on
from benchmarks.search.speedup import SPAN, budgets_up_to, results_by_budget, speedup
from drsweep.options import Json

OWN = "drsweep"


class Case(NamedTuple):
    method: str
    workers: int
    task: int
    seed: int


def trace_of_peer(task: RecordedTask, case: Case, budget: float) -> Trace:
    return replay(task, PEERS[case.method](task, case.seed), case.workers, budget)


def trace_of(case: Case, arguments: argparse.Namespace) -> Trace:
    task = tasks_in(arguments.curves)[case.task]
    with threadpool_limits(1):
        if case.method != OWN:
            cached = Memory(arguments.cache, verbose=0).cache(trace_of_peer)
            return Trace(*cached(task, case, arguments.budget))
        search = ScheduledSearch(stored_in(MemoryStore(), sweep_on(task, case.seed, arguments.search)))
        return replay(task, search, case.workers, arguments.budget)


tasks_in = cache(read_tasks)


class Comparison:
    def __init__(self, tasks: list[RecordedTask], traces: dict[Case, Trace], budget: float) -> None:
        self._tasks, self._traces, self._budgets = tasks, traces, budgets_up_to(budget)
        self._shown = np.searchsorted(self._budgets, budget / SPAN * 2.0 ** np.arange(4) * (1 - 1e-9))
        self._workers = sorted({case.workers for case in traces})

    def summary(self) -> Json:
        cases, indices = list(self._traces), sorted({case.task for case in self._traces})
        return {
            "speedup": self._speedup(cases),
            "speedup_interval": self._interval(),
            "speedup_completed": self._speedup(cases, leaders="completed"),
            "speedup_by_task": {
                self._tasks[index].name: self._speedup([case for case in cases if case.task == index])
                for index in indices
            },
            "seeds": len({case.seed for case in cases}) // len(indices),
            "budgets_in_full_runs": self._budgets[self._shown].round(3).tolist(),
            "by_workers": {str(workers): self._details(workers) for workers in self._workers},
        }

    def _details(self, workers: int) -> Json:
        cases = [case for case in self._traces if case.workers == workers]
        own = [self._traces[case] for case in cases if case.method == OWN]
        details: Json = {
            "speedup": self._speedup(cases),
            "trials": round(float(np.mean([trace.trials for trace in own])), 1),
            "resumes": round(float(np.mean([trace.resumes for trace in own])), 1),
        }
        for judge in ["rank", *self._tasks[0].judges]:
            shown = {method: curve[self._shown] for method, curve in self._curves(cases, judge=judge).items()}
            details[judge] = {
                method: (np.exp(values).round(1) if judge == "rank" else values.round(4)).tolist()
                for method, values in shown.items()
            }
        return details

    def _interval(self) -> list[float]:
        """A 90% bootstrap interval, over each task's seeds."""
        random, by_seed = np.random.default_rng(0), defaultdict(list)
        for case in self._traces:
            by_seed[case.task, case.seed].append(case)
        by_task = defaultdict(list)
        for (task, _), cases in by_seed.items():
            by_task[task].append(cases)

        def resample() -> list[Case]:
            drawn = (
                each[index] for each in by_task.values() for index in random.choice(len(each), len(each))
            )
            return [case for cases in drawn for case in cases]

        return list(
            np.quantile([self._speedup(resample()) for _ in range(200)], [0.05, 0.95]).round(2).tolist()
        )

    def _speedup(self, cases: list[Case], leaders: str = "seen") -> float:
        ratios = []
        for workers in {case.workers for case in cases}:
            curves = self._curves((case for case in cases if case.workers == workers), leaders)
            ratios.append(speedup(curves.pop(OWN), list(curves.values()), self._budgets))
        return round(float(np.exp(np.mean(np.log(ratios)))), 2)

    def _curves(self, cases: Iterable[Case], leaders: str = "seen", judge: str = "rank") -> dict[str, Array]:
        """Each method's mean result by budget. A rank is averaged on a log scale."""
        curves = defaultdict(list)
        for case in cases:
            task = self._tasks[case.task]
            results = np.log(task.ranks) if judge == "rank" else task.judges[judge]
            curves[case.method].append(
                results_by_budget(getattr(self._traces[case], leaders), results, self._budgets)
            )
        return {method: np.mean(each, axis=0) for method, each in curves.items()}


def as_text(summary: Json) -> str:
    lines = []
    for workers, details in summary["by_workers"].items():
        for judge, table in details.items():
            if isinstance(table, dict):
                rows = {f"{judge}, {workers} at once; full runs:": summary["budgets_in_full_runs"], **table}
                lines += [
                    f"{name:<44}" + "".join(f"{each:>9g}" for each in row) for name, row in rows.items()
                ]
                lines.append("")
    lines += [f"{ratio:5.2f}  {name}" for name, ratio in summary["speedup_by_task"].items()]
    low, high = summary["speedup_interval"]
    lines.append(f"speedup {summary['speedup']} (90% interval {low} to {high})")
    return "\n".join([*lines, f"counting completed runs alone: {summary['speedup_completed']}"])
