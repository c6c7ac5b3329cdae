"""Plug-ins that supply a hub's sources and recipe steps: trying them, and running them where tasks run."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from drsweep.errors import InputError
from drsweep.hub.imaging.pixels import Pixels
from drsweep.hub.recipes import stages
from drsweep.hub.sources.phantom import Eye
from drsweep.hub.spec import HubSpec
from drsweep.options import components_in
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.loading import PLUGINS, owner_of, place_of
from drsweep.progress import T, TaskRunner
from drsweep.store import Store
from drsweep.store.plugins import Plugin, read_plugin


def plugins_of(options: object) -> list[Plugin]:
    """Return the active plug-ins that register a source or a step among the options."""
    kinds = [type(component) for component in components_in(options)]
    return [each for each in PLUGINS.used_by(options) if any(owner_of(k, [each.module]) for k in kinds)]


def ensure_active(plugins: Iterable[Plugin]) -> None:
    """Activate these plug-ins, unless all are active already, perhaps among those of a sweep."""
    needed = list(plugins)
    if not all((active := PLUGINS.named(each.module)) and active.digest == each.digest for each in needed):
        PLUGINS.activate(needed)


def stored_plugins(store: Store, keys: Iterable[str]) -> list[Plugin]:
    """Read the plug-ins that a stored hub or a job names by their keys."""
    return [read_plugin(store, Path(key).stem) for key in keys]


def carrying_plugins(run_tasks: TaskRunner, spec: HubSpec, store: Store) -> TaskRunner:
    """Store the hub's plug-ins, and return a runner whose tasks import them wherever they run."""
    if not spec.plugins:
        return run_tasks
    for plugin in plugins_of(spec):
        plugin.save(store)

    def run(name: str, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        # A task refers to a plug-in's classes, so it cannot be unpickled before they are imported.
        return run_tasks(name, [partial(_run_pickled, store, spec.plugins, pickle.dumps(t)) for t in tasks])

    return run


def _run_pickled(store: Store, keys: Sequence[str], task: bytes) -> T:  # type: ignore[type-var]
    ensure_active(stored_plugins(store, keys))
    result: T = pickle.loads(task)()
    return result


def check_steps(discovery: Discovery, spec: HubSpec, folder: Path) -> None:
    """Try a plug-in's steps on a phantom photo. Files that their options name are looked for in `folder`."""
    if not any(map(discovery.owns, spec.steps)):
        return
    for step in filter(discovery.owns, spec.steps):
        discovery.declare_options(step, folder)
    first, second = (_outputs(discovery, spec) for _ in range(2))
    for step, one, other in zip(spec.steps, first, second, strict=True):
        if not np.array_equal(one, other):
            raise InputError(
                f'step "{step.name}" gives two results for one photo, so a hub could not be built again. '
                "Seed its random numbers."
            )


def _outputs(discovery: Discovery, spec: HubSpec) -> list[Pixels]:
    frames, outputs = stages(Eye(0, 0, False, 0.5, 0.0, 256).read(), spec.steps, spec.size), []
    next(frames)  # the photo as decoded
    for step in spec.steps:
        try:
            pixels = next(frames)
            if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
                raise ValueError(f"it gives {pixels.dtype} of shape {pixels.shape}, not uint8 of H × W × 3.")
        except InputError:
            raise
        except Exception as error:
            place = place_of(error, discovery.place) or "plugins"
            raise InputError(f'{place}: step "{step.name}": {type(error).__name__}: {error}') from error
        outputs.append(pixels.copy())
    return outputs
