"""What is timed, and on how much. Each command runs in an empty folder beside its inputs."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SWEEP = "timed"
OTHER_PHOTOS = 100
"""In `evaluate`'s other dataset, so that its work grows with the runs alone."""
ON_S3 = "leaderboard --test on S3"


class Size(NamedTuple):
    photos: int
    runs: int


SIZES = {"small": Size(100, 6), "usual": Size(500, 60), "large": Size(5_000, 600)}


@dataclass(frozen=True)
class Case:
    command: str
    floor: str
    """A function of `floors.py`."""
    arguments: tuple[str | int, ...] = ()
    options: dict[str, str | int] = field(default_factory=dict)
    changes_the_store: bool = False
    only_size: str | None = None
    """The one size at which it is timed, unless it is asked for."""

    def in_a_shell(self) -> list[str]:
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in self.options.items()
        ]
        return [sys.executable, "-m", "drsweep", self.command, *map(str, self.arguments), *flags]

    def in_python(self) -> list[str]:
        return [
            sys.executable,
            "-c",
            f"import drsweep; drsweep.{self.command}(*{self.arguments}, **{self.options})",
        ]

    def at_its_floor(self) -> list[str]:
        return [sys.executable, "-P", str(Path(__file__).with_name("floors.py")), self.floor]


CASES = {
    "prepare": Case("prepare", "store_photos", ("../photos.yaml",)),
    "audit of a hub": Case("audit", "read_ledger", ("photos",), {"output": "audit.html"}),
    # This is the first half of `prepare`'s work.
    "audit of a folder": Case(
        "audit", "decode_photos", ("../photos",), {"store": "empty"}, only_size="small"
    ),
    "launch --dry-run": Case(
        "launch", "train_one_step", (f"../{SWEEP}.yaml",), {"dry_run": True, "set": "search.trials=1000"}
    ),
    "status": Case("status", "list_store"),
    "show": Case("show", "read_one_trial", (SWEEP, 1)),
    "leaderboard --test": Case("leaderboard", "read_predictions", (SWEEP,), {"test": True}),
    ON_S3: Case("leaderboard", "", (SWEEP,), {"test": True}, only_size="large"),
    "report": Case("report", "draw_one_figure", (SWEEP,), {"test": True}),
    "evaluate": Case("evaluate", "score_runs", (SWEEP,), {"on": "../other.yaml"}, changes_the_store=True),
    "export": Case("export", "copy_one_run", (SWEEP,)),
    "predict": Case("predict", "grade_photos", ("../model", "../photos"), {"output": "grades.csv"}),
    "explain": Case("explain", "take_gradients", (SWEEP,)),
    "clean": Case("clean", "delete_weights", (), {"top": 1, "yes": True}, changes_the_store=True),
}
