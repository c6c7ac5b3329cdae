"""`model.json`: all that it takes, with the weights, to grade a photo as the tables did."""

from typing import Literal

from pydantic import Field

from drsweep.answering import Calibration, Method
from drsweep.classes import Classes
from drsweep.options import Json
from drsweep.store.records import Part, Record

MANIFEST, WEIGHTS, CARD, PLUGIN_FOLDER = "model.json", "model.safetensors", "README.md", "plugins"
DISCLAIMER = "This is a research tool, not a medical device. Do not use it to decide on anyone's care."


class ExportedRun(Part):
    thresholds: tuple[float, ...] | None
    """Where a regression's output is cut into grades."""
    weights_sha256: str
    precision: str = "float32"


class Manifest(Record, ExportedRun):
    """Its own weights are those of the first run."""

    format: Literal[1, 2] = 1  # type: ignore[assignment]
    """2 where `method` is not the plain one, so that version 0.1.0 refuses what it would get wrong."""
    config: Json
    recipe: tuple[Json, ...]
    size: int
    """The recipe's output, which is then resized to the config's `image_size`."""
    classes: Classes
    plugins: dict[str, str]
    """The digest of each plug-in that it needs, by the name of its file or folder."""
    warnings: tuple[str, ...]
    """About the photos that it was trained on."""
    method: Method = Field(default_factory=Method)
    more_runs: tuple[ExportedRun, ...] = ()
    """The other members of an ensemble."""
    calibration: Calibration = Field(default_factory=Calibration)
    """It has one referral threshold. Without any, a photo is referred by its grade."""

    @property
    def runs(self) -> dict[str, ExportedRun]:
        """By the name of the file with their weights."""
        return {weights_file(number): run for number, run in enumerate((self, *self.more_runs))}

    @property
    def referral_rule(self) -> str | None:
        """A sentence that says which photos are referred, if the classes have a referable grade."""
        if self.classes.referable_from is None:
            return None
        grades = f"{self.classes.names[self.classes.referable_from]} or worse"
        for point, threshold in self.calibration.referral_thresholds.items():
            rate, _, percent = point.partition("_")
            return (
                f"A photo is referred if its referral score, the probability of {grades} before the "
                f"temperature, is at least {threshold:.4g}. "
                f"That gave {percent}% {rate} or more on validation."
            )
        return f"A photo is referred if its grade is {grades}."


def weights_file(number: int) -> str:
    return f"model-{number}.safetensors" if number else WEIGHTS
