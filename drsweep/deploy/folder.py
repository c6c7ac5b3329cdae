"""Opening an exported model's folder, and preparing photos as its hub did."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import safetensors.torch
from torch import Tensor

from drsweep.config.parse import parse
from drsweep.deploy.manifest import MANIFEST, ExportedRun, Manifest
from drsweep.errors import InputError, located
from drsweep.hub.imaging.pixels import Pixels, resized
from drsweep.hub.imaging.steps import Step
from drsweep.hub.photos import MAX_FILE_BYTES, BadPhoto
from drsweep.hub.recipes import as_exported, preprocess
from drsweep.plugins.export import activate_exported
from drsweep.store import StoreError, open_store
from drsweep.training.config import RunConfig


class ModelFolder:
    def __init__(self, folder: Path, plugins: Sequence[str] = ()) -> None:
        self._folder = folder
        try:
            self._store = open_store(str(folder))
            self.manifest = Manifest.read(self._store, MANIFEST)
        except StoreError as error:
            raise InputError(f"{error} MODEL is a folder that `drsweep export` wrote.") from None
        activate_exported(plugins, self.manifest.plugins, folder)
        with located(folder / MANIFEST):
            self.config = parse(RunConfig, self.manifest.config, "config")
            self._steps = [parse(Step, as_exported(step), "recipe") for step in self.manifest.recipe]

    def runs(self) -> Iterator[tuple[ExportedRun, dict[str, Tensor]]]:
        """Yield each run with its weights, which are checked."""
        for name, run in self.manifest.runs.items():
            weights = self._store.read(name) if self._store.exists(name) else b""
            if hashlib.sha256(weights).hexdigest() != run.weights_sha256:
                raise InputError(
                    f"{self._folder / name} is damaged, or from another export. Copy or export it again."
                )
            yield run, safetensors.torch.load(weights)

    def pixels(self, photo: Path | bytes) -> Pixels:
        """Return what training would have seen of a photo's file, or of its content. Raises BadPhoto."""
        stored = preprocess(
            _content(photo) if isinstance(photo, Path) else photo, self._steps, self.manifest.size
        )
        return resized(stored, self.config.image_size, self.config.image_size)


def _content(photo: Path) -> bytes:
    try:
        if not photo.is_file():
            raise BadPhoto("no such file")
        if photo.stat().st_size > MAX_FILE_BYTES:
            raise BadPhoto(f"too large: the file is above the limit of {MAX_FILE_BYTES >> 30} GiB")
        return photo.read_bytes()
    except OSError as error:
        raise BadPhoto(str(error.strerror)) from None
