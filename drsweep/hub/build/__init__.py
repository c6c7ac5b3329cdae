"""Building a hub: surveying its photos, choosing its rows, and writing its shards."""

from drsweep.hub.build.stages import run_stages
from drsweep.hub.plan import HubPlan
from drsweep.progress import Progress
from drsweep.store import Store
from drsweep.store.hubs import HubRecord


def build_hub(
    plan: HubPlan | HubRecord, store: Store, progress: Progress, address: str | None = None
) -> HubRecord:
    """Build, check or mend a hub.

    Args:
        plan: What `drsweep.hub.plan.plan_hub` returned. A hub that the store has whole is returned as it is.
        store: Where the hub goes.
        progress: Receives notes and counts.
        address: As `--address`. By default the Ray that is connected, or else a new one on this machine.

    Example:
        hub = build_hub(plan_hub(spec, None, store, Progress()), store, Progress(), "inline")
    """
    from drsweep.backends import open_backend
    from drsweep.plugins.hubs import carrying_plugins

    if isinstance(plan, HubRecord):
        return plan
    with open_backend(address, progress) as backend:
        return run_stages(plan, store, carrying_plugins(backend.run_tasks, plan.spec, store), progress)
