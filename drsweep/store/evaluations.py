"""A sweep's runs scored on another dataset."""

from pydantic import Field

from drsweep.store.keys import evaluations_folder
from drsweep.store.records import Record, Scores
from drsweep.store.sweeps import Revision


class Evaluation(Record):
    name: str
    """The other dataset's hub."""
    synthetic: bool
    digest: str
    """Of the photos that were scored, and their labels."""
    photos: int
    left_out: int
    """Photos that some run of the sweep had met in training or validation."""
    unused: dict[str, int] = Field(default_factory=dict)
    """How many more of the dataset's photos were not scored, by reason."""
    scores: dict[str, Scores]
    """By run."""
    tta_scores: dict[str, Scores] = Field(default_factory=dict)
    """By run, for those that `evaluate --tta` has scored."""
    hub: str | None = None
    """The fingerprint of a hub of that dataset, whose ledger has the photos' patients and attributes."""

    def scores_by_run(self, tta: bool) -> dict[str, Scores]:
        return self.tta_scores if tta else self.scores

    def predictions_key(self, run: str, tta: bool = False) -> str:
        return f"{evaluations_folder(run)}/{self.digest}{'-tta' * tta}.parquet"

    def save(self, revision: Revision) -> None:
        self.write(revision.store, revision.key(f"evaluations/{self.name}.json"))


def tta_key(run: str) -> str:
    """Return where a run's predictions with `--tta` lie, for its own validation and test photos."""
    return f"{evaluations_folder(run)}/tta.parquet"


def evaluations_of(revision: Revision) -> list[Evaluation]:
    folder = revision.key("evaluations")
    names = [name for name in revision.store.children(folder) if name.endswith(".json")]
    return list(filter(None, Evaluation.find_many(revision.store, [f"{folder}/{name}" for name in names])))
