"""Now and then a run tells the driver its scores, and learns whether to go on.

Runs stop by this agreement, never from outside: so they save their checkpoint first, a Tune actor
stays fit for reuse, and Train gives its workers back, which it does not when a scheduler kills its trial.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayActorError

from drsweep.backends.ray.cluster import on_this_node
from drsweep.runs.spec import Curve, Report

_SECONDS_BETWEEN_QUESTIONS = 2.0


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
def serve(decide: Report, on_error: Callable[[Exception], None], every_epoch: bool) -> Iterator[Report]:
    """Gives a function that works like `decide` from any worker.

    Only pruning needs to hear `every_epoch`. Otherwise short epochs go on without waiting for the driver.
    """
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
        yield _Asker(mailbox, 0 if every_epoch else _SECONDS_BETWEEN_QUESTIONS)
    finally:
        closing.set()
        ray.kill(mailbox)
        clerk.join(10)


@dataclass
class _Asker:
    mailbox: Any
    seconds_between: float
    last_call: tuple[str, int] = ("", 0)
    next_question: float = 0.0

    def __call__(self, run: str, curve: Curve) -> bool:
        """Within an epoch, the run itself spaces its questions out."""
        (last_run, last_epoch), self.last_call = self.last_call, (run, len(curve))
        if run != last_run:
            self.next_question, last_epoch = 0.0, 0
        if len(curve) != last_epoch:
            if time.monotonic() < self.next_question:
                return True
            self.next_question = time.monotonic() + self.seconds_between
        try:
            return bool(ray.get(self.mailbox.ask.remote(run, curve)))
        except RayActorError:
            return False  # the driver is gone
