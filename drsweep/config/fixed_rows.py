"""Refusing a sweep that would choose configs by photos on which it is then tested."""

from collections.abc import Mapping

from drsweep.errors import InputError
from drsweep.hub.spec import HubSpec
from drsweep.search.ablation import Ablation
from drsweep.search.grid import Grid
from drsweep.search.ladder import Ladder
from drsweep.search.strategy import Space, Strategy
from drsweep.store.hubs import why_no_choice


def check_rows_are_fixed(strategy: Strategy, space: Space, hubs: Mapping[str, HubSpec]) -> None:
    """Raise if a hub's folds take turns as the test set, and scores would steer the sweep."""
    for name, spec in hubs.items():
        if spec.split.rotation and (choice := _choice_by_score(strategy, space)):
            raise InputError(
                f"search: {why_no_choice(name, spec.split.rotation)}, so {choice} by test photos. Search "
                "on a hub with its own test split. Here, run an ablation, a grid, or a ladder with a `pick` "
                "in every study."
            )


def _choice_by_score(strategy: Strategy, space: Space) -> str | None:
    if strategy.confirm:
        return "`confirm` would choose its finalists"
    if isinstance(strategy, Ladder):
        return "a ladder would make its picks" if any(s.pick is None for s in strategy.studies) else None
    if not isinstance(strategy, Ablation | Grid):
        return f"the strategy {strategy.name} would choose configs"
    return "pruning would stop trials" if strategy.prunes(space) else None
