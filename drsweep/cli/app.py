"""The `drsweep` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from drsweep import __version__
from drsweep.cli.audit import audit
from drsweep.cli.clean import clean, delete
from drsweep.cli.deploy import export, predict
from drsweep.cli.launch import launch
from drsweep.cli.leaderboard import evaluate, leaderboard, report
from drsweep.cli.prepare import prepare
from drsweep.cli.process import as_a_process
from drsweep.cli.setup import doctor, init
from drsweep.cli.show import show
from drsweep.cli.status import status, stop
from drsweep.errors import DrsweepError
from drsweep.text import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    launch,
    status,
    show,
    stop,
    delete,
    clean,
    leaderboard,
    report,
    prepare,
    audit,
    evaluate,
    export,
    predict,
    init,
    doctor,
):
    app.command()(command)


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
