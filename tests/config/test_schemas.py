import json

import jsonschema
import pytest

from drsweep.config.bundled import bundled_files
from drsweep.config.schema import schema_files
from drsweep.config.yaml_file import read_mapping

SWEEP, HUB = (jsonschema.Draft7Validator(json.loads(text)) for text in schema_files().values())


@pytest.mark.parametrize(("schema", "folder"), [(SWEEP, "search_spaces"), (HUB, "preprocessing_jobs")])
def test_every_bundled_file_fits_its_schema(schema, folder):
    schema.check_schema(schema.schema)
    for path in bundled_files(folder).values():
        schema.validate(read_mapping(path))


@pytest.mark.parametrize(
    "mistake",
    [
        {"sed": [0]},
        {"base": {"epochs": 0}},
        {"base": {"model": {"name": "cct", "kernal": 3}}},
        {"base": {"optimizer": {"name": "adam", "momentum": 0.9}}},
        {"search": {"strategy": "grid", "studies": []}},
    ],
)
def test_the_sweep_schema_catches_mistakes(mistake):
    assert SWEEP.is_valid({"hub": "phantom", "base": {"model": {"name": "my_plugin", "depth": 2}}})
    assert not SWEEP.is_valid({"hub": "phantom", **mistake})


def test_init_copies_files_that_point_to_their_schemas_and_keeps_edits(drsweep, tmp_path):
    assert drsweep("init", "--output", tmp_path).code == 0
    sweep = tmp_path / "search_spaces" / "cct.yaml"
    assert (sweep.parent / sweep.read_text().splitlines()[0].partition("$schema=")[2]).is_file()
    assert drsweep("launch", sweep, "--dry-run").code == 0
    sweep.write_text("edited")
    assert drsweep("init", "--output", tmp_path).code == 0
    assert sweep.read_text() == "edited"
