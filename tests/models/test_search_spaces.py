import json
import re

import pytest

from drsweep.config.bundled import bundled_files

BUNDLED = bundled_files("search_spaces")


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_search_space_passes_a_dry_run(name, drsweep, store):
    finished = drsweep("launch", name, "--dry-run", "--store", store)
    assert finished.code == 0, finished.err
    assert name in finished.out


def test_the_index_lists_each_search_space():
    index = (BUNDLED["cct"].parent / "README.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)` \|", index, re.MULTILINE)) == set(BUNDLED)


# The large models are narrowed, and the runs kept out of Ray Train, which takes half a minute to start one.
@pytest.mark.parametrize(
    ("name", "family", "changes"),
    [
        ("cct_data_fraction", "cct", []),
        ("csra_heads", "csra", ["base.model.backbone=test_vit"]),
        ("hybrid_attention", "hybrid_attention", ["base.model.width=8"]),
        ("vmamba_ablation", "vmamba", ["base.model={depths: [1, 1], widths: [8, 16], state_size: 2}"]),
    ],
)
def test_a_search_space_of_each_family_trains(name, family, changes, drsweep, ray_cluster, store):
    overrides = [word for change in [*changes, "resources.workers=1"] for word in ("--set", change)]
    finished = drsweep("launch", name, "--smoke", "--store", store, *overrides)
    assert finished.code == 0, finished.err
    board = drsweep("leaderboard", name, "--store", f"{store}/smoke", "--format", "json")
    rows = [(row["status"], row["config"]["model"]["name"]) for row in json.loads(board.out)]
    assert rows == [("completed", family)] * 3
