"""Reading a hub file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from drsweep.classes import DR_GRADES
from drsweep.config.bundled import find_file
from drsweep.config.overrides import apply_overrides
from drsweep.config.parse import parse
from drsweep.config.yaml_file import read_mapping
from drsweep.errors import InputError, located, suggest
from drsweep.hub.augment import CCTNET12
from drsweep.hub.grades import Grades, plain
from drsweep.hub.spec import HubSpec
from drsweep.options import Json
from drsweep.paths import expanded

_AUGMENTS = {"cctnet12": list(CCTNET12), "none": []}

SHORT_FORMS: dict[str, Json] = {
    "sources": {"type": "string"},
    "only": {"type": "string"},
    "split": {"const": "official"},
    "augment": {"enum": list(_AUGMENTS)},
    "classes": {"type": "array"},
}
"""What `_in_long_form` takes besides, as JSON Schemas."""


def load_hub_file(reference: str, relative_to: Path = Path(), overrides: Sequence[str] = ()) -> HubSpec:
    """The hub at a path, or the bundled one of that name, with `key=value` overrides applied."""
    path = find_file(reference, "preprocessing_jobs", relative_to)
    document = {"name": path.stem} | read_mapping(path)
    with located(reference):
        # Before the overrides too, so that `split.seed=1` finds a block where the file says `official`.
        spec = parse(HubSpec, _in_long_form(apply_overrides(_in_long_form(document), overrides)))
    if any(source.paths() for source in spec.sources) and "://" not in spec.root:
        return replace(spec, root=str((path.parent / expanded(spec.root)).resolve()))
    return spec


def _in_long_form(document: Json) -> Json:
    document = dict(document)
    for key in ("sources", "only"):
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
    """A list is in order, but for a last class `ungradable`. The five DR grades are referable from 2."""
    count = len(names) - [plain(name) for name in names[-1:]].count("ungradable")
    try:
        is_dr = [Grades(DR_GRADES, {}, {}).label(name) for name in names[:count]] == [0, 1, 2, 3, 4]
    except InputError:
        is_dr = False
    referable_from = DR_GRADES.referable_from if is_dr and graded in (None, 5) else None
    return {"graded": count, "referable_from": referable_from}
