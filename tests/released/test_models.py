"""Models that earlier versions exported must give their answers. Never write them again to make this pass."""

from io import StringIO
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("model-format-*")), ids=lambda each: each.name
)
def test_an_exported_model_grades_as_it_did(folder, drsweep, monkeypatch):
    monkeypatch.chdir(folder)
    now = pd.read_csv(StringIO(drsweep("predict", "model", "photos", "--format", "csv").out))
    then = pd.read_csv("grades.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, atol=2e-3)
