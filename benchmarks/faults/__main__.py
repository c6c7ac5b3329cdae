"""Breaks things during real sweeps, and checks that nothing is lost.

    python -m benchmarks.faults [GROUP or SCENARIO]...

The groups are two_nodes, machine, hosts and slurm. Each runs in network, process and mount namespaces of
its own, which have no route out and whose processes end with it. That needs Linux, root and iproute2.
`two_nodes` and `hosts` also need SeaweedFS, and `slurm` needs Debian's slurm-wlm and munge.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from benchmarks.faults import hosts, machine, slurm, two_nodes
from benchmarks.faults.network import ISOLATED

GROUPS = {group.__name__.rpartition(".")[2]: group for group in (two_nodes, machine, hosts, slurm)}


def main(
    names: Annotated[list[str] | None, typer.Argument(help="By default all.")] = None,
    inside: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    if inside:
        raise typer.Exit(_run(GROUPS[inside], names or [], Path(os.environ["FAULTS_FOLDER"])))
    known = {scenario.__name__: title for title, group in GROUPS.items() for scenario in group.SCENARIOS}
    if unknown := set(names or ()) - {*known, *GROUPS}:
        raise typer.BadParameter(f"{min(unknown)} is none of: {', '.join([*GROUPS, *known])}")
    codes = []
    for title in GROUPS:
        chosen = [name for name in known if known[name] == title and (not names or {name, title} & {*names})]
        if chosen:
            with tempfile.TemporaryDirectory(prefix="faults-") as folder:
                command = [*ISOLATED, sys.executable, "-m", __package__, f"--inside={title}", *chosen]
                codes.append(subprocess.call(command, env=os.environ | {"FAULTS_FOLDER": folder}))
    raise typer.Exit(int(any(codes)))


def _run(group: ModuleType, names: list[str], folder: Path) -> int:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["DRSWEEP_CACHE"] = str(folder / "cache")
    broken = 0
    with group.set_up(folder) as lab:
        for name in names:
            started = time.monotonic()
            lab.new_store()
            try:
                getattr(group, name)(lab)
                print(f"{name}: held ({time.monotonic() - started:.0f} s)", flush=True)
            except AssertionError as error:
                broken = 1
                print(f"{name}: BROKEN: {error}", flush=True)
    return broken


typer.run(main)
