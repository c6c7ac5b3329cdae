"""What a finished run leaves behind, so that the same run with more epochs can go on from it.

An end state holds the last weights and the optimizer's state, which under Adam is three times the weights
that train. So it is kept only where it is small, or where training again would cost more than the disk.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from drsweep import __version__
from drsweep.digest import digest
from drsweep.errors import DrsweepError
from drsweep.options import identity
from drsweep.runs.spec import RunSpec
from drsweep.runs.weights import complete_weights
from drsweep.store import StoreError
from drsweep.store.keys import end_state_key, end_states_folder
from drsweep.store.runs import RunRecord, find_run
from drsweep.training.config import TRAINING_VERSION, RunConfig
from drsweep.training.trainer import Trainer

_ALWAYS_KEPT_BYTES = 8e6
_BYTES_KEPT_PER_SECOND = 5e5


def room_for_end_state(train_seconds: float) -> float:
    """The most bytes that are kept to spare that much training."""
    return max(_ALWAYS_KEPT_BYTES, _BYTES_KEPT_PER_SECOND * train_seconds)


class EndStates:
    """The end states of the runs that differ from one run in `epochs` alone."""

    def __init__(self, spec: RunSpec, config: RunConfig) -> None:
        self._store, self._epochs = spec.store, config.epochs
        inputs = [
            spec.hub,
            spec.fold,
            spec.seed,
            spec.objective,
            spec.pretrained,
            spec.init_from,
            spec.plugins,
        ]
        self._recipe = digest([__version__, TRAINING_VERSION, identity(replace(config, epochs=1)), *inputs])

    def longest(self) -> tuple[str, bytes, bytes] | None:
        """Return the id, end state and complete weights of the longest run that this one includes."""
        for epochs, run in reversed(self._stored()):
            if epochs <= self._epochs and (record := find_run(self._store, run)):
                with suppress(DrsweepError):  # its files may be lost, or cleaned away
                    state = self._store.read(end_state_key(self._recipe, epochs, run))
                    return run, state, complete_weights(self._store, record)
        return None

    def keep(self, trainer: Trainer, run: RunRecord) -> None:
        """Store a finished run's end state in place of those of shorter runs, if it is worth the space."""
        room = room_for_end_state(run.train_seconds)
        state = trainer.end_state() if run.sizes["weights.safetensors"] <= room else None
        state = state if state and len(state) <= room else None
        with suppress(StoreError):  # the run is finished without it
            for epochs, other in self._stored():
                if other == run.id or (state and epochs < run.epochs):
                    self._store.delete(end_state_key(self._recipe, epochs, other))
            if state:
                self._store.write(end_state_key(self._recipe, run.epochs, run.id), state)

    def _stored(self) -> list[tuple[int, str]]:
        """The epochs that each has trained, with its run's id, shortest first."""
        names = (
            PurePosixPath(entry.key).stem for entry in self._store.entries(end_states_folder(self._recipe))
        )
        return [
            (int(epochs), run)
            for name in names
            for epochs, _, run in [name.partition("-")]
            if epochs.isdigit()
        ]
