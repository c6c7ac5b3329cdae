"""`model.json`: all that it takes, with the weights, to grade a photo as the run did."""

from drsweep.classes import Classes
from drsweep.options import Json
from drsweep.store.records import Record

MANIFEST, WEIGHTS, CARD, PLUGIN_FOLDER = "model.json", "model.safetensors", "README.md", "plugins"
DISCLAIMER = "This is a research tool, not a medical device. Do not use it to decide on anyone's care."


class Manifest(Record):
    config: Json
    recipe: tuple[Json, ...]
    size: int
    """The recipe's output, which is then resized to the config's `image_size`."""
    classes: Classes
    thresholds: tuple[float, ...] | None
    plugins: dict[str, str]
    """The digest of each plug-in that it needs, by the name of its file or folder."""
    weights_sha256: str
    warnings: tuple[str, ...]
    """About the photos that it was trained on."""
