"""Tables of numbers that many workers compute together, each piece once, by whoever comes to it first.

On one node a table is a cache entry: its rows, and then a checksum for each piece, which is written last and
so marks the piece as done. A worker claims a piece with a lock, which ends with its process. Nodes pass
pieces to each other through an `Exchange`, where a claim that brings no piece is passed over after a while.
"""

import errno
import fcntl
import math
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from drsweep.cache import open_unchecked_entry
from drsweep.progress import announce

COMPUTING_FEATURES = "computing frozen features"

_MARK_BYTES = 8
_LEAST_PATIENCE = 10.0
"""How many seconds a piece that another node has claimed is waited for, at least."""
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_BETWEEN_REQUESTS = 0.25


class Exchange(Protocol):
    """Files that all of a cluster's nodes see."""

    def find(self, name: str) -> bytes | None: ...

    def write(self, name: str, content: bytes) -> None: ...

    def claim(self, name: str, turn: int) -> bool:
        """Of all who ask for one name in one turn, exactly one gets True."""


@dataclass(frozen=True)
class FeatureTable:
    """A float32 array, and how to compute any piece of it."""

    name: str
    """A digest of all that decides its numbers and its pieces."""
    shape: tuple[int, ...]
    piece_rows: int
    compute: Callable[[range], Iterable[NDArray[np.float32]]]
    """From the rows of one piece to their values, in consecutive parts."""
    wanted: NDArray[np.int64]
    """Only the pieces that hold these rows are computed."""

    def pieces(self) -> list[range]:
        starts = (np.unique(self.wanted // self.piece_rows) * self.piece_rows).tolist()
        return [range(start, min(start + self.piece_rows, self.shape[0])) for start in starts]


def filled(
    tables: Sequence[FeatureTable], folder: Path | None, exchange: Exchange | None = None
) -> list[NDArray[np.float32]]:
    """Return the tables with their wanted rows in place. All who name the same folder share the work."""
    if folder:
        with suppress(OSError), ExitStack() as files:  # on a full disk, each worker computes its own
            shared = [_File(table, files.enter_context(_open(folder, table))) for table in tables]
            missing = [(file, rows) for file in shared for rows in file.table.pieces() if not file.has(rows)]
            if missing:
                _Worker(files.enter_context((folder / "claims").open("ab")), exchange).fill(missing)
            return [file.array for file in shared]
    arrays = [np.empty(table.shape, np.float32) for table in tables]
    progress = _Progress(sum(len(rows) for table in tables for rows in table.pieces()))
    for table, array in zip(tables, arrays, strict=True):
        for rows in table.pieces():
            array[rows.start : rows.stop] = progress.compute(table, rows)
    progress.end()
    return arrays


class _Progress:
    def __init__(self, total: int) -> None:
        self.done, self._total = 0, total
        self.report()

    def compute(self, table: FeatureTable, rows: range) -> NDArray[np.float32]:
        parts = []
        for part in table.compute(rows):
            parts.append(part)
            self.done += len(part)
            self.report()
        return np.concatenate(parts, dtype=np.float32)

    def report(self) -> None:
        announce(COMPUTING_FEATURES, min(self.done, self._total - 1), self._total)

    def end(self) -> None:
        announce(COMPUTING_FEATURES, self._total, self._total)


class _File:
    """A table in the node's cache."""

    def __init__(self, table: FeatureTable, file: BinaryIO) -> None:
        self.table, self._file = table, file
        self.array: NDArray[np.float32] = np.memmap(file, np.float32, "r", shape=table.shape)

    def has(self, rows: range) -> bool:
        mark = os.pread(self._file.fileno(), _MARK_BYTES, self._place_of_mark(rows))
        return any(mark) and mark == _mark(self.array[rows.start : rows.stop].data)

    def put(self, rows: range, values: bytes) -> None:
        # Plain writes and not a memory map, which answers a full disk by killing the process.
        start = rows.start * self.array[0].nbytes
        for place, content in ((start, values), (self._place_of_mark(rows), _mark(values))):
            self._file.seek(place)
            self._file.write(content)
            self._file.flush()

    def _place_of_mark(self, rows: range) -> int:
        return self.array.nbytes + rows.start // self.table.piece_rows * _MARK_BYTES


class _Worker:
    def __init__(self, claims: BinaryIO, exchange: Exchange | None) -> None:
        self._claims, self._exchange = claims, exchange
        self._turn, self._patience = 0, _LEAST_PATIENCE

    def fill(self, pieces: Sequence[tuple[_File, range]]) -> None:
        """Take each piece that nobody else has, and then wait for the rest, or for their claims to end."""
        progress, pending = _Progress(sum(len(rows) for _, rows in pieces)), []
        for file, rows in pieces:
            done = progress.done + len(rows)
            if not self._obtain(file, rows, progress):
                pending.append((file, rows))
            progress.done = done
            progress.report()
        since = time.monotonic()
        while pending := [piece for piece in pending if not self._obtain(*piece, progress)]:
            if time.monotonic() - since > self._patience:
                self._turn, self._patience, since = self._turn + 1, 2 * self._patience, time.monotonic()
            progress.report()
            time.sleep(_SECONDS_BETWEEN_REQUESTS if self._exchange else _SECONDS_BETWEEN_LOOKS)
        progress.end()

    def _obtain(self, file: _File, rows: range, progress: _Progress) -> bool:
        """Fetch or compute a piece, unless another worker is at it. Return whether the file now has it."""
        name, exchange = f"{file.table.name}-{rows.start}", self._exchange
        with self._claiming(name) as is_ours:
            if not is_ours or file.has(rows):
                return is_ours
            if exchange:
                found = exchange.find(name) or b""
                if found[:_MARK_BYTES] == _mark(values := found[_MARK_BYTES:]) and values:
                    file.put(rows, values)
                    return True
                if not (found or exchange.claim(name, self._turn)):
                    return False
            started = time.monotonic()
            values = progress.compute(file.table, rows).tobytes()
            self._patience = max(self._patience, 2 * (time.monotonic() - started))
            if exchange:
                exchange.write(name, _mark(values) + values)
            file.put(rows, values)
            return True

    @contextmanager
    def _claiming(self, name: str) -> Iterator[bool]:
        """Lock the byte that stands for a piece, in a file that stays empty."""
        byte = zlib.crc32(name.encode())
        try:
            fcntl.lockf(self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise
            yield False
            return
        try:
            yield True
        finally:
            fcntl.lockf(self._claims, fcntl.LOCK_UN, 1, byte)


def _open(folder: Path, table: FeatureTable) -> BinaryIO:
    size = 4 * math.prod(table.shape) + _MARK_BYTES * math.ceil(table.shape[0] / table.piece_rows)
    return open_unchecked_entry(folder / f"{table.name}.table", size)


def _mark(values: bytes | memoryview) -> bytes:
    """Return a checksum that is never all zeros, as the place of a missing one is."""
    return b"done" + zlib.crc32(values).to_bytes(4)
