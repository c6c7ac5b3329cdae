"""The `drsweep` command, and how its process behaves under signals, in a pipe and when it crashes."""

import atexit
import errno
import faulthandler
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from functools import partial
from importlib import import_module
from inspect import Signature
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, TextIO, cast

import typer

from drsweep import __version__, api
from drsweep.cli.flags import Declaration
from drsweep.errors import DrsweepError
from drsweep.imports import import_for_good
from drsweep.text import printable

# Each command, with the module that prints its result, and the arguments of an example.
_COMMANDS = {
    "launch": ("launch", "cct --hub retinamnist --set search.trials=12 --set base.epochs=10"),
    "status": ("lines", "--store s3://bucket/lab"),
    "show": ("show", "cct 7"),
    "stop": ("lines", "cct --store s3://bucket/lab"),
    "leaderboard": ("leaderboard", "cct_ablation --test --output tables.tex"),
    "report": ("lines", "cct_ablation --test"),
    "prepare": ("prepare", "merged --data ~/datasets --set only=aptos,idrid"),
    "audit": ("audit", "merged --output page.html"),
    "evaluate": ("leaderboard", "cct --on retinamnist"),
    "explain": ("lines", "cct --output maps.html"),
    "export": ("lines", "cct --output model"),
    "predict": ("lines", "model new-photos/ --output predictions.csv"),
    "delete": ("lines", "cct@1"),
    "clean": ("lines", "--pruned --top 3"),
    "init": ("lines", "--output my-study"),
    "doctor": ("lines", "--address http://127.0.0.1:8265 --store s3://bucket/lab"),
}
_TORCH_FOLDER = "TORCHINDUCTOR_CACHE_DIR"


def _command(name: str, printer: str, example: str) -> Callable[..., None]:
    declaration = Declaration(name)

    def run(**values: Any) -> None:
        positional, keywords = declaration.bind(values)
        flags = SimpleNamespace(**values)
        with _starting_ray_ahead(flags) if name == "launch" else nullcontext():
            import_for_good(f"drsweep.commands.{api.MODULES[name]}")
            call = partial(api.command(name), *positional, **keywords)
            getattr(import_module(f"drsweep.cli.{printer}"), name)(call, flags)

    signature = Signature(list(declaration.parameters()))
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
    run.__doc__ = f"{declaration.summary}\n\nExample: drsweep {name} {example}"
    return run


def _starting_ray_ahead(flags: SimpleNamespace) -> AbstractContextManager[None]:
    """A launch's local Ray starts while torch is being imported, as each takes seconds."""
    from drsweep.backends.ray.head import starting_ahead
    from drsweep.commands.context import address_of

    is_local = address_of(flags.address) in (None, "", "local")
    needs_ray = is_local and not (flags.dry_run or flags.smoke or flags.debug)
    return starting_ahead() if needs_ray and "torch" not in sys.modules else nullcontext()


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _name, _details in _COMMANDS.items():
    app.command(_name)(_command(_name, *_details))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"drsweep {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    _version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Leak-free hyperparameter searches and ablation studies for diabetic retinopathy graders."""


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python ends by searching all of torch and Ray for garbage
    with as_a_process():
        try:
            app(arguments, prog_name="drsweep")
        except DrsweepError as error:
            typer.echo(printable(str(error)), err=True)
            sys.exit(error.exit_code)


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
