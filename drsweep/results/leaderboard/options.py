"""What a reader asks of a leaderboard. None of it changes a rank, a pick or a stored record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from drsweep.answering import Method
from drsweep.classes import Classes
from drsweep.errors import InputError, suggest
from drsweep.metrics import available_metrics, clinical_metrics, is_metric


@dataclass(frozen=True)
class BoardOptions:
    metrics: tuple[str, ...] = ()
    """The columns, each with its interval and difference. The first one gets the verdicts."""
    by: str | None = None
    """The attribute whose values are the subgroups."""
    reference: str | None = None
    """The row that the others are compared with: a trial's number or its label."""
    margin: float | None = None
    """The largest difference that still counts as equivalent."""
    method: Method = field(default_factory=Method)

    def __post_init__(self) -> None:
        if self.margin is not None and not 0 < self.margin < 1:
            raise InputError(f"--margin {self.margin}: it must lie between 0 and 1, as in --margin 0.02.")

    @classmethod
    def of(
        cls,
        metrics: str | Sequence[str] | None = None,
        by: str | None = None,
        reference: str | int | None = None,
        margin: float | None = None,
        method: Method | None = None,
    ) -> Self:
        """Read a command's options. Metrics may be one text with commas."""
        given = ",".join([metrics] if isinstance(metrics, str) else metrics or ())
        names = dict.fromkeys(filter(None, (name.strip().lower() for name in given.split(","))))
        row = None if reference is None else str(reference)
        return cls(tuple(names), by, row, margin, method or Method())

    def check_metrics(self, hub: str, classes: Classes, own: Sequence[str]) -> None:
        """Refuse a metric that these classes lack, unless it is among the plug-ins' `own`."""
        for name in self.metrics:
            if is_metric(name, classes) or name in own:
                continue
            if name.startswith("referable") and classes.referable_from is None:
                step = "Its classes have no referable grade: give its hub file `referable_from`."
            else:
                known = (*available_metrics(classes), *clinical_metrics(classes), *own)
                step = suggest(name, (each for each in known if each[-2:-1] != "_"))
            raise InputError(f'--metrics: hub {hub} has no metric "{name}". {step}')
