"""After each epoch a run tells the driver its scores, and learns whether to go on.

Runs stop by this agreement, never from outside: so they save their checkpoint first, a Tune actor
stays fit for reuse, and Train gives its workers back, which it does not when a scheduler kills its trial.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError

from drsweep.execution.cluster import on_this_node
from drsweep.execution.job import Curve, Report


class Mailbox:
    """Workers cannot call the driver, so both call this actor."""

    def __init__(self) -> None:
        self._questions: asyncio.Queue[tuple[str, Curve]] = asyncio.Queue()
        self._answers: dict[str, asyncio.Future[bool]] = {}

    async def ask(self, run: str, curve: Curve) -> bool:
        self._answers[run] = asyncio.get_running_loop().create_future()
        self._questions.put_nowait((run, curve))
        return await self._answers[run]

    async def exchange(self, answer: tuple[str, bool] | None) -> tuple[str, Curve]:
        """Deliver the answer to the last question, and wait for the next."""
        if answer and (waiting := self._answers.pop(answer[0], None)):
            waiting.set_result(answer[1])
        return await self._questions.get()


@contextmanager
def serve(decide: Report, on_error: Callable[[Exception], None]) -> Iterator[Report]:
    """Gives a function that works like `decide` from any worker."""
    mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=on_this_node()).remote()
    closing = threading.Event()

    def answer_questions() -> None:
        answer = None
        try:
            while True:
                run, curve = ray.get(mailbox.exchange.remote(answer))
                answer = (run, decide(run, curve))
        except Exception as error:
            if not closing.is_set():
                on_error(error)

    clerk = threading.Thread(target=answer_questions, daemon=True)
    clerk.start()
    try:
        yield partial(_ask, mailbox)
    finally:
        closing.set()
        ray.kill(mailbox)
        clerk.join(10)


def _ask(mailbox: Any, run: str, curve: Curve) -> bool:
    try:
        return bool(ray.get(mailbox.ask.remote(run, curve)))
    except RayActorError:
        return False  # the driver is gone
