"""Running independent tasks on every core of the cluster, through Ray Data."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import cv2
import ray.data
from ray import cloudpickle

from drsweep.errors import DrsweepError

T = TypeVar("T")


def run_tasks(name: str, tasks: Sequence[Callable[[], T]], gpus: int) -> Iterator[tuple[int, T]]:
    """Yield each task's index and result. Ray Data runs a task again if its worker or node dies."""
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    items = [{"number": number, "task": cloudpickle.dumps(task)} for number, task in enumerate(tasks)]
    dataset = ray.data.from_items(items, override_num_blocks=len(items)).map(_run, num_gpus=gpus)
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
    cv2.setNumThreads(1)  # a task has one core
    try:
        outcome = pickle.loads(row["task"])()
    except DrsweepError as error:  # handed back as a value, or Ray would bury its message in a traceback
        outcome = error
    return {"number": row["number"], "outcome": pickle.dumps(outcome)}
