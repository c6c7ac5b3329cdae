"""The hub that a user names: by a hub file, a folder of photos or a stored hub's fingerprint."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from drsweep.classes import DR_GRADES
from drsweep.config.bundled import bundled_files
from drsweep.config.changes import apply_overrides, read_assignment
from drsweep.config.parse import parse, shown
from drsweep.config.yaml_file import FINGERPRINT, as_yaml, read_mapping
from drsweep.errors import InputError, located, suggest
from drsweep.files import expanded
from drsweep.hub.grades import Grades, plain
from drsweep.hub.imaging.augment import CCTNET12
from drsweep.hub.sources.infer import USUAL_SIZE, infer_hub_file
from drsweep.hub.spec import HubSpec
from drsweep.options import Json
from drsweep.plugins.discovery import Discovery
from drsweep.plugins.hubs import check_steps, ensure_active, plugins_of, stored_plugins
from drsweep.plugins.modules import locate_plugin
from drsweep.store import Store, open_store
from drsweep.store.hubs import HubRecord
from drsweep.store.keys import hub_key

_AUGMENTS = {"cctnet12": list(CCTNET12), "none": []}

SHORT_FORMS: dict[str, Json] = {
    "sources": {"type": "string"},
    "only": {"type": "string"},
    "plugins": {"type": "string"},
    "split": {"const": "official"},
    "augment": {"enum": list(_AUGMENTS)},
    "classes": {"type": "array"},
}
"""What `_in_long_form` takes besides, as JSON Schemas."""


@dataclass(frozen=True)
class HubFile:
    """What a hub file says after --set. The file may have been inferred, or recalled from a stored hub."""

    reference: str
    document: Json
    folder: Path = Path()
    """Where its relative paths start."""
    record: HubRecord | None = None
    """The stored hub, if its fingerprint was given."""
    inferred: str | None = None
    """The text of the file, if it was inferred from a folder of photos."""
    packed_plugins: tuple[str, ...] = ()
    """In a job, the keys of the file's plug-ins in the working folder."""

    @cached_property
    def spec(self) -> HubSpec:
        if self.packed_plugins:
            ensure_active(stored_plugins(open_store("."), self.packed_plugins))
        with located(self.reference):
            spec = parse_hub(self.document)
        if any(source.paths() for source in spec.sources) and "://" not in spec.root:
            return replace(spec, root=str((self.folder / expanded(spec.root)).resolve()))
        return spec

    def changed(self, changes: Json) -> Self:
        """Return the file with the block `changes` merged into it."""
        if not changes:
            return self
        with located(self.reference):
            if self.record:
                raise _cannot_be_changed(min(changes))
            return replace(self, document=merged(self.document, _in_long_form(changes)))

    def packed_in(self, folder: Path) -> Self:
        """Copy the file's plug-ins to a job's folder, and return the file as the job gets it."""
        for plugin in plugins_of(self.spec):
            plugin.save(open_store(str(folder)))
        return replace(self, packed_plugins=self.spec.plugins)


def load_hub_file(reference: str, relative_to: Path = Path(), overrides: Sequence[str] = ()) -> HubSpec:
    """Return the hub of a file, a bundled name or a folder of photos, with `key=value` overrides applied.

    Args:
        reference: A hub file, a bundled one's name, or a folder of photos.
        relative_to: The folder that a relative `reference` starts from.
        overrides: Texts as `--set` takes them.

    Example:
        spec = load_hub_file("phantom", overrides=["size=64"])
    """
    return open_hub(reference, relative_to, overrides).spec


@Discovery.ending()
def open_hub(
    reference: str, relative_to: Path = Path(), overrides: Sequence[str] = (), store: Store | None = None
) -> HubFile:
    """Read the hub that a command names, and activate its plug-ins. A fingerprint is looked up in `store`."""
    file = read_hub_file(reference, relative_to, overrides, store)
    if file.record and store:
        stored_spec(store, file.record)
        return replace(file, document=file.record.spec)
    if paths := plugin_paths(reference, relative_to, overrides):
        discovery = Discovery(paths, file.folder)
        check_steps(discovery, replace(file).spec, file.folder)  # a copy, as these classes do not last
        discovery.finish()
    return file


def read_hub_file(
    reference: str,
    relative_to: Path = Path(),
    overrides: Sequence[str] = (),
    store: Store | None = None,
    image_size: int = 0,
) -> HubFile:
    """Read a hub without running its plug-ins. A folder's hub is made large enough for `image_size`."""
    place = locate_hub(reference, relative_to)
    if isinstance(place, Path):
        # A heading with nothing under it means the same as no heading.
        written = {key: value for key, value in read_mapping(place).items() if value is not None}
        document = {"name": place.stem} | written
        with located(reference):
            return HubFile(reference, _with_overrides(document, overrides), place.parent.resolve())
    with located(reference):
        if place is None:
            return _stored(reference, overrides, store)
        return _inferred(reference, place, overrides, image_size)


def plugin_paths(reference: str, relative_to: Path, overrides: Sequence[str]) -> list[Path]:
    """Return where a hub's plug-ins lie. Any other fault of the hub is reported when it is read."""
    names: object = []
    with suppress(InputError):
        place = locate_hub(reference, relative_to)
        folder = place.parent if isinstance(place, Path) else Path()
        written = read_mapping(place) if isinstance(place, Path) else {}
        names = _with_overrides(written, overrides).get("plugins") or []
    with located(reference), located("plugins"):
        if not isinstance(names, list):
            raise InputError("expected a list of files, as in [steps.py].")
        return [locate_plugin(str(name), folder) for name in names]


def parse_hub(document: Json) -> HubSpec:
    """Parse a hub in long form. Its `plugins` become the store's keys of those whose components it uses."""
    spec = parse(HubSpec, document)
    used = [] if Discovery.current else plugins_of(spec)
    return replace(spec, plugins=tuple(plugin.key for plugin in used))


def stored_spec(store: Store, record: HubRecord, beside: object = ()) -> HubSpec:
    """Parse a stored hub, which activates its plug-ins. Those of the components in `beside` stay active."""
    plugins = {each.module: each for each in stored_plugins(store, record.spec.get("plugins", ()))}
    for plugin in plugins_of(beside):
        if plugins.setdefault(plugin.module, plugin).digest != plugin.digest:
            raise InputError(
                f"{plugin.entry} has been edited since hub {record.summary.name} was built with it. Undo the "
                "edit, or move what the other hub needs to a plug-in of its own."
            )
    ensure_active(plugins.values())
    return parse_hub(record.spec)


def locate_hub(reference: str, relative_to: Path = Path()) -> Path | str | None:
    """Return the path of a hub file, the URL of a folder of photos, or None for a fingerprint."""
    path, bundled = relative_to / expanded(reference), bundled_files("preprocessing_jobs")
    if "://" in reference:
        return reference.rstrip("/")
    try:
        is_file, is_folder = path.is_file(), bool(reference.strip()) and path.is_dir()
    except OSError as error:
        raise InputError(f"{shown(reference)} cannot be read: {error.strerror}.") from None
    if is_file:
        return path
    if reference in bundled:  # before a folder, as a dataset's folder often has its bundled hub's name
        return bundled[reference]
    if is_folder:
        return str(path.resolve())
    if FINGERPRINT.fullmatch(reference):
        return None
    raise InputError(
        f"{shown(reference)} is neither a file nor a bundled hub, a folder of photos or a fingerprint. "
        + suggest(path.stem, bundled)
    )


def merged(block: Json, changes: Json) -> Json:
    """Return the block with the changes, at any depth.

    Keys are compared as text, since `relabel` has numbers.
    """
    result = {str(key): value for key, value in block.items()}
    for key, value in changes.items():
        old = result.get(str(key))
        result[str(key)] = merged(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return result


def in_short_form(key: str, value: Any) -> Any:
    """Return the resolved value of a hub's key as people write it."""
    names = [name for name, variants in _AUGMENTS.items() if key == "augment" and variants == value]
    return names[0] if names else value


def _stored(fingerprint: str, overrides: Sequence[str], store: Store | None) -> HubFile:
    if overrides:
        raise _cannot_be_changed(read_assignment(overrides[0])[0])
    record = HubRecord.find(store, hub_key(fingerprint)) if store else None
    if record is None:
        raise InputError(
            f"the store{f' {store}' * bool(store)} has no hub with this fingerprint. Check --store."
        )
    # Training reads neither the sources nor the recipe, so a sweep need not run their plug-ins.
    built_in = {"sources": ["phantom"], "only": [], "recipe": "none"} if record.spec.get("plugins") else {}
    return HubFile(fingerprint, record.spec | built_in, record=record)


def _cannot_be_changed(key: str) -> InputError:
    return InputError(
        f"a fingerprint names a hub as it was built, so its `{key}` cannot change. "
        "Name the hub's file or folder instead."
    )


def _inferred(reference: str, url: str, overrides: Sequence[str], image_size: int) -> HubFile:
    on_classes = [text for text in overrides if text.strip().startswith(("classes", "relabel"))]
    scale = parse(HubSpec, _with_overrides({"name": "scale", "sources": ["phantom"]}, on_classes))
    given = (scale.classes, scale.relabel) if on_classes else None
    document, remarks = infer_hub_file(url, given, max(USUAL_SIZE, image_size))
    final = _with_overrides(document, overrides)
    lines = ["The hub file that was inferred from the folder. Save it to change it.", *remarks]
    text = "".join(f"# {line}\n" for line in lines) + as_yaml(final if overrides else document)
    return HubFile(reference, final, inferred=text)


def _with_overrides(document: Json, overrides: Sequence[str]) -> Json:
    # In long form before the overrides too, so that `split.seed=1` finds a block in place of `official`.
    return _in_long_form(apply_overrides(_in_long_form(document), overrides))


def _in_long_form(document: Json) -> Json:
    document = dict(document)
    if type(document.get("name")) is int:
        document["name"] = str(document["name"])
    for key in ("sources", "only", "plugins"):
        if isinstance(names := document.get(key), str):
            document[key] = [name.strip() for name in names.split(",")]
    if isinstance(split := document.get("split"), str):
        if split.lower() != "official":
            raise InputError(f'split: expected `official` or {{val: 0.1, test: 0.1}}, got "{split}".')
        document["split"] = {"official": True}
    if isinstance(augment := document.get("augment"), str):
        if augment.lower() not in _AUGMENTS:
            raise InputError(f'augment: "{augment}" is not a set of variants. {suggest(augment, _AUGMENTS)}')
        document["augment"] = _AUGMENTS[augment.lower()]
    if isinstance(document.get("classes"), list):
        document["classes"] = {"names": document["classes"]}
    if isinstance(classes := document.get("classes"), dict) and isinstance(classes.get("names"), list):
        names = [str(name) for name in classes["names"]]
        document["classes"] = _usual_scale(names, classes.get("graded")) | classes | {"names": names}
    return document


def _usual_scale(names: list[str], graded: object) -> Json:
    """Infer a list's scale: in order but for a last `ungradable`, and referable from 2 if it is DR's."""
    count = len(names) - [plain(name) for name in names[-1:]].count("ungradable")
    try:
        is_dr = [Grades(DR_GRADES, {}, {}).label(name) for name in names[:count]] == [0, 1, 2, 3, 4]
    except InputError:
        is_dr = False
    referable_from = DR_GRADES.referable_from if is_dr and graded in (None, 5) else None
    return {"graded": count, "referable_from": referable_from}
