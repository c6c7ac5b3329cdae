"""The first page that a user follows."""

import re
import shlex
from pathlib import Path

from drsweep.hub.sources.phantom import Eye

PAGE = Path(__file__).parents[2] / "docs" / "getting-started.md"
SMALL = ["base.epochs=1", "base.image_size=32", "seeds=[0, 1]"]
SMALL += ["base.model.backbone=test_resnet", "base.model.pretrained=false"]


def test_the_commands_of_the_page_run_as_written(drsweep, tmp_path, monkeypatch):
    """They run on synthetic photos, with a tiny backbone from random weights."""
    page = PAGE.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    Path("first.yaml").write_text(re.search(r"`first.yaml`:\n\n```yaml\n(.*?)```", page, re.DOTALL)[1])
    for grade, name in enumerate(re.findall(r"^  (\d_\w+)/", page, re.MULTILINE)):
        Path("photos", name).mkdir(parents=True)
        for number in range(10 * grade, 10 * grade + 10):
            photo = Eye(0, number, False, grade / 4, 0, 64).read()
            Path("photos", name, f"eye{number}.png").write_bytes(photo)
    Path("new-photos").symlink_to("photos/2_moderate")

    printed = {}
    for command in map(shlex.split, re.findall(r"^\$ drsweep (.*)", page, re.MULTILINE)):
        result = drsweep(*command, *(f"--set={each}" for each in SMALL if command[0] == "launch"))
        assert result.code == 0, (command, result.err)
        printed[command[0]] = result.out

    assert list(printed) == ["prepare", "launch", "leaderboard", "report", "export", "predict"]
    for command, first_word in (("leaderboard", "trial"), ("predict", "photo")):
        heading = re.search(rf"^{first_word}  .*", printed[command], re.MULTILINE)[0]
        assert heading.split() in map(str.split, page.splitlines())
    assert "Regression" in Path("first-report.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r"eye\d+", printed["predict"])) == [f"eye{number}" for number in range(20, 30)]
