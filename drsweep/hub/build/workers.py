"""Running a build's jobs on every core of the cluster."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cv2

from drsweep.errors import DrsweepError

T = TypeVar("T")


def on_cluster(name: str, jobs: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
    """Each job's number and result, as it ends. Ray Data runs a job again if its worker or node dies."""
    if not jobs:
        return
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        yield from ((number, job()) for number, job in enumerate(jobs))
        return
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    items = [{"number": number, "job": pickle.dumps(job)} for number, job in enumerate(jobs)]
    dataset = ray.data.from_items(items, override_num_blocks=len(items)).map(_run)
    dataset.set_name(name)
    failure = None
    for row in dataset.iter_rows():
        outcome = pickle.loads(row["outcome"])
        if isinstance(outcome, DrsweepError):
            failure = outcome
            break  # which ends the dataset's other tasks
        yield row["number"], outcome
    if failure:
        raise failure


def _run(row: dict[str, Any]) -> dict[str, Any]:
    cv2.setNumThreads(1)  # a job has one core
    try:
        outcome = pickle.loads(row["job"])()
    except DrsweepError as error:  # handed back as a value, or Ray would bury its message in a traceback
        outcome = error
    return {"number": row["number"], "outcome": pickle.dumps(outcome)}
