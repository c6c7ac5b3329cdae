"""Where the runs on one hub share their frozen features."""

from collections.abc import Mapping

from drsweep.cache import entry_path
from drsweep.hub.load import HubArrays, images_digest
from drsweep.store import Store
from drsweep.store.features import StoreExchange
from drsweep.store.hubs import HubRecord, SplitName
from drsweep.training.sections import FeatureCache


def feature_cache(
    hub: HubRecord, splits: Mapping[SplitName, HubArrays], between_nodes: Store | None = None
) -> FeatureCache:
    """Return the cache for what `load_hub` gave. Pieces go to other nodes only if a store is named."""
    fingerprint, side = hub.summary.fingerprint, splits["train"].images.shape[1]
    images = f"{images_digest(hub)}-{side}px"
    exchange = StoreExchange(between_nodes, fingerprint, images) if between_nodes else None
    return FeatureCache(entry_path("features", f"{fingerprint}-{images}"), [*splits.values()], exchange)
