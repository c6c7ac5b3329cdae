"""What a launch would do, found without Ray and without writing anything."""

from drsweep.commands.context import Context
from drsweep.commands.estimate import HubSize, estimate
from drsweep.config.parse import OptionError
from drsweep.config.sweep import Sweep
from drsweep.dotted import flatten, varying
from drsweep.hub.plan import HubPlan, MissingDatasets, plan_hub
from drsweep.options import Config
from drsweep.plugins.history import describe_edits
from drsweep.runs.pretrained import stored_pretrained
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import choose_revision
from drsweep.search.axes import label
from drsweep.store.hubs import HubRecord, HubSummary
from drsweep.store.sweeps import Revision, launched_last, revisions_of

Plan = list[tuple[str, str]]
"""Pairs of a heading and its text."""


def describe_launch(sweep: Sweep, context: Context) -> Plan:
    store, data, progress = context.store, context.data, context.progress
    space, resources, confirm = sweep.space, sweep.file.resources, sweep.strategy.confirm
    lines = [
        ("sweep", f"{sweep.name}: {sweep.strategy.name}, on validation {', '.join(space.objectives)}"),
        ("base", ", ".join(f"{key}={label(value)}" for key, value in flatten(sweep.base).items())),
    ]
    examples = [flatten(config) for config in sweep.examples]
    for axis in varying(sweep.examples):
        values = dict.fromkeys(label(config[axis]) for config in examples if axis in config)
        lines.append(("varies", f"{axis}: {', '.join(values)}"))
    exact = len(sweep.strategy.planned_configs(space)) >= sweep.search_trials
    folds = max(spec.folds or 1 for spec in sweep.hubs.values())
    runs = sweep.search_trials * len(space.seeds) * folds
    count = f"{'' if exact else 'up to '}{runs:,}: {sweep.search_trials:,} trials × seeds {list(space.seeds)}"
    count += f" × {folds} folds" if folds > 1 else ""
    if confirm:
        count += f"; then {confirm.top * confirm.seeds * folds} to confirm the best {confirm.top}"
    gpus = "a GPU if there is one" if resources.gpus is None else f"{resources.gpus:g} GPU"
    lines += [("runs", count), ("each run", f"{resources.workers} × ({resources.cpus} CPU, {gpus})")]

    built: dict[str, HubSummary] = {}
    sizes: dict[str, HubSize] = {}
    for name, spec in sweep.hubs.items():
        try:
            hub = sweep.stored_hubs.get(name) or plan_hub(spec, data, store, progress, download=False)
        except MissingDatasets:
            lines.append(("hub", f"{name}: not built, and its datasets are not at hand (see --data)"))
            continue
        sizes[name] = HubSize.of(hub, spec)
        if isinstance(hub, HubRecord):
            built[name] = hub.summary
        lines.append(("hub", f"{name}: {hub.state if isinstance(hub, HubPlan) else 'in the store'}"))
    runs += confirm.top * confirm.seeds * folds if confirm else 0
    if len(built) == len(sweep.hubs):
        stored, finished = _already_stored(StoredSweep(sweep, store, built, weights=stored_pretrained))
        lines, runs = lines + stored, max(0, runs - finished)
    if len(sizes) < len(sweep.hubs):
        return [*lines, ("time, disk", "cannot tell without the hub's size")]
    return lines + estimate(sweep, sizes, runs, context)


def _already_stored(stored: StoredSweep) -> tuple[Plan, int]:
    """Return the lines on what the store holds, and how many runs need no training."""
    sweep, store = stored.sweep, stored.store
    choice = choose_revision(stored)
    runs = {run for trial in choice.trials for run in trial.runs}
    for config in sweep.strategy.planned_configs(sweep.space)[: sweep.search_trials]:
        runs |= _runs_of(stored, config)
    finished = sum(stored.finished(run) is not None for run in runs)
    ended = {
        run for trial in choice.trials if trial.status not in ("running", "failed") for run in trial.runs
    }
    spared = sum(run in ended or stored.finished(run) is not None for run in runs)
    return [
        *_edited_plugins(sweep, revisions_of(store, sweep.name)),
        *(("note", text) for text in choice.notes),
        ("revision", f"{'starts' if choice.is_new else 'goes on with'} {choice.revision}"),
        ("in the store", f"{finished:,} of the {len(runs):,} runs that are known beforehand"),
    ], spared


def _edited_plugins(sweep: Sweep, revisions: list[Revision]) -> Plan:
    edits = describe_edits(sweep.plugins, launched_last(revisions)) if revisions else []
    return [("plug-in", sentence) for sentence in edits]


def _runs_of(stored: StoredSweep, config: Config) -> set[str]:
    try:
        return {spec.run for spec in stored.runs_of(config, stored.sweep.space.seeds)}
    except OptionError:
        return set()
