"""Asking a strategy for trials without keeping workers waiting."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager

from drsweep.search.strategy import Proposal, Space, Strategy
from drsweep.store.sweeps import Trial

Unlocked = Callable[[], AbstractContextManager[object]]
"""Gives a block in which running workers can be answered."""


class Proposer:
    """A strategy that samples is asked outside the workers' lock, and can be asked one trial ahead."""

    def __init__(self, strategy: Strategy, space: Space, unlocked: Unlocked) -> None:
        self._strategy, self._space, self._unlocked = strategy, space, unlocked
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="drsweep-sampler")
        self._ahead: Future[Proposal | None] | None = None
        self._is_used_up = False

    def take(self, trials: Sequence[Trial]) -> Proposal | None:
        if not self._strategy.samples:
            return self._strategy.propose(self._space, trials)
        if self._is_used_up:
            return None
        ahead, self._ahead = self._ahead, None
        with self._unlocked():
            proposal = ahead.result() if ahead else self._strategy.propose(self._space, trials)
        self._is_used_up = proposal is None
        return proposal

    def prepare(self, trials: Sequence[Trial]) -> None:
        """Starts on the next proposal. The trials must include the one that was taken last."""
        if self._strategy.samples:
            self._ahead = self._thread.submit(self._strategy.propose, self._space, trials)
