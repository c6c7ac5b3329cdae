"""The trials of other sweeps that a new search can learn from without training anything."""

from collections.abc import Iterator

from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import gives_its_runs, spellings
from drsweep.search.parameters import Parameters
from drsweep.store.sweeps import Revision, Trial, revisions_of, sweep_names


def earlier_trials(stored: StoredSweep, own: Revision, parameters: Parameters) -> list[tuple[str, Trial]]:
    """Those that this search could have proposed, and would have given the same runs, after their names.

    Equal run ids mean the same photos, code, weights and objective, so their scores can be compared.
    """
    furthest: dict[tuple[str, ...], tuple[str, Trial]] = {}
    for revision in _on_the_same_hub(stored, own):
        for trial in revision.trials():
            if trial.status not in ("completed", "pruned", "diverged") or trial.confirms is not None:
                continue
            # Asking for a config's runs may fetch its pretrained weights, so that comes last.
            configs = filter(parameters.can_draw, spellings(stored, trial))
            config = next((config for config in configs if gives_its_runs(stored, config, trial)), None)
            known = furthest.get(trial.runs[:1])
            if config and (known is None or len(known[1].curve) < len(trial.curve)):
                name = f"{revision}/{trial.number}"
                furthest[trial.runs[:1]] = name, trial.model_copy(update={"config": config})
    return list(furthest.values())


def _on_the_same_hub(stored: StoredSweep, own: Revision) -> Iterator[Revision]:
    for name in sweep_names(stored.store):
        for revision in revisions_of(stored.store, name):
            record = revision.record
            is_alike = (
                record.objectives == own.record.objectives and record.hubs.keys() & own.record.hubs.keys()
            )
            if is_alike and str(revision) != str(own):
                yield revision
