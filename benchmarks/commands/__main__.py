"""Time every command, on the command line and from Python, against a floor that is measured beside it.

    python -m benchmarks.commands
    python -m benchmarks.commands status "leaderboard --test" --sizes usual large --keep FOLDER

Each figure is of a new process, from its start to its end, with an empty cache. One under half a second
is the best of several. Memory is the peak of all the command's processes together (PSS). `floors.py` says
what each floor does. The row on S3 needs SeaweedFS's `weed` on the PATH, and its floor is the same command
on a local store.

To stay within minutes, a slow command on a larger input is not repeated from Python, and two cases have one
size each. `--all` takes neither shortcut.
"""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.commands.cases import CASES, ON_S3, SIZES, Case
from benchmarks.commands.s3 import slow_bucket
from benchmarks.timing import seconds_of_module
from benchmarks.usage import Usage, usage_of

_ROOT = Path(__file__).parents[2]
_REPEAT_FOR_SECONDS = 0.5
_SLOW_SECONDS = 5
_HEADER = ("command", "input", "seconds", "peak MB", "from Python", "peak MB", "floor", "ratio to the floor")


class Bench:
    """The inputs of one size, which are made when they are first needed and never changed."""

    def __init__(self, folder: Path, size: str, address: str | None, is_thorough: bool) -> None:
        self._is_thorough = is_thorough or size == "small"
        self._folder, self._size = folder / size, size
        self._settings = os.environ | ({"DRSWEEP_ADDRESS": address} if address else {})
        self._settings["PYTHONPATH"] = str(_ROOT)

    def row(self, name: str) -> list[str]:
        case = CASES[name]
        self._make(
            "photos", *["store"] * (case.command != "prepare"), *["model"] * (case.command == "predict")
        )
        if name == ON_S3:
            return self._row_on_s3(name, case)
        shell = self._measure(case.in_a_shell(), case)
        python = self._from_python(case, shell)
        return self._cells(name, shell, python, self._measure(case.at_its_floor(), case))

    def _row_on_s3(self, name: str, case: Case) -> list[str]:
        with slow_bucket(self._folder / "store") as bucket:
            shell = self._measure(case.in_a_shell(), case, bucket.settings, once=True)
            name += f", {bucket.requests:,} requests"
            python = self._from_python(case, shell, bucket.settings)
        return self._cells(name, shell, python, self._measure(case.in_a_shell(), case))

    def _from_python(
        self, case: Case, shell: Usage, settings: Mapping[str, str] | None = None
    ) -> Usage | None:
        is_wanted = self._is_thorough or shell.seconds < _SLOW_SECONDS
        return self._measure(case.in_python(), case, settings) if is_wanted else None

    def _cells(self, name: str, shell: Usage, python: Usage | None, floor: Usage) -> list[str]:
        figures = []
        for each in (shell, python):
            figures += [f"{each.seconds:.2f}", f"{each.peak_bytes / 1e6:,.0f}"] if each else ["", ""]
        return [name, self._size, *figures, f"{floor.seconds:.2f}", f"{shell.seconds / floor.seconds:.1f}×"]

    def _make(self, *parts: str) -> None:
        """In another process, as torch's pages in this one would count against no command's memory."""
        for part in parts:
            if not (self._folder / f"{part}.done").exists():
                seconds_of_module("benchmarks.commands.inputs", part, self._folder, self._size)
                (self._folder / f"{part}.done").touch()

    def _measure(
        self,
        command: Sequence[str],
        case: Case,
        settings: Mapping[str, str] | None = None,
        once: bool = False,
    ) -> Usage:
        turns: list[Usage] = []
        while not turns or (not once and sum(turn.seconds for turn in turns) < _REPEAT_FOR_SECONDS):
            with tempfile.TemporaryDirectory(dir=self._folder) as name:
                work, stored = Path(name), self._folder / "store"
                if case.changes_the_store:  # a store's files are replaced and never edited, so links will do
                    shutil.copytree(stored, work / "store", copy_function=os.link)
                store = work / "store" if case.changes_the_store or case.command == "prepare" else stored
                places = {"DRSWEEP_STORE": store, "DRSWEEP_CACHE": work / "cache", "XDG_STATE_HOME": work}
                own = {key: str(path) for key, path in places.items()}
                turns.append(usage_of(command, work, self._settings | own | dict(settings or {})))
                if case.command == "prepare" and not stored.exists():
                    store.rename(stored)  # which spares building the hub again
        return Usage(min(turn.seconds for turn in turns), max(turn.peak_bytes for turn in turns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["small", "large"])
    parser.add_argument("--keep", type=Path, help="keep the inputs in this folder, for the next time")
    parser.add_argument("--address", help="where `prepare` and `evaluate` work, such as inline")
    parser.add_argument("--all", action="store_true", help="every case at every size, and from Python too")
    arguments = parser.parse_args()
    if unknown := set(arguments.commands) - set(CASES):
        parser.error(f'there is no "{min(unknown)}". Choose from: {", ".join(CASES)}')
    names = arguments.commands or list(CASES)
    if ON_S3 in names and not shutil.which("weed"):
        print(f'"{ON_S3}" is left out, as `weed` is not on the PATH.', file=sys.stderr)
        names.remove(ON_S3)
    compileall.compile_dir(_ROOT / "drsweep", quiet=1)  # as pip does, whatever PYTHONDONTWRITEBYTECODE says
    for size in arguments.sizes:
        print(f"- {size}: {SIZES[size].photos:,} photos and {SIZES[size].runs:,} runs")
    print(f"\n| {' | '.join(_HEADER)} |\n|---|---|{'--:|' * (len(_HEADER) - 2)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        for name in names:
            for size in arguments.sizes:
                if arguments.all or arguments.commands or CASES[name].only_size in (None, size):
                    bench = Bench(folder, size, arguments.address, arguments.all)
                    print(f"| {' | '.join(bench.row(name))} |", flush=True)


if __name__ == "__main__":
    main()
