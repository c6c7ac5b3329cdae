"""Making the command behave well as a process: under signals, in a pipe, and when it crashes."""

import errno
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

_TORCH_FOLDER = "TORCHINDUCTOR_CACHE_DIR"


@contextmanager
def as_a_process() -> Iterator[None]:
    """Inside the block, SIGTERM and SIGHUP unwind the stack, and output that nobody reads is dropped."""
    if not faulthandler.is_enabled():
        faulthandler.enable(2)  # a segmentation fault prints its Python stack
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(cast(TextIO, _DroppingStream(sys.stdout))))
        stack.enter_context(redirect_stderr(cast(TextIO, _DroppingStream(sys.stderr))))
        if _TORCH_FOLDER not in os.environ:
            stack.callback(_remove_torch_folder)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda received, _frame: sys.exit(128 + received))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _remove_torch_folder() -> None:
    """Importing torch's compiler, as its optimizers do, leaves an empty folder among the temporary files."""
    with suppress(KeyError, OSError):
        Path(os.environ[_TORCH_FOLDER]).rmdir()


class _DroppingStream:
    """A stream that goes to the null device once its pipe or terminal has closed, so that work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._signs_of_closing = {errno.EPIPE, errno.EIO} if stream.isatty() else {errno.EPIPE}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropping():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self._stream.flush()

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in self._signs_of_closing:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
