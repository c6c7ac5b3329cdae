"""Building a hub on Ray Data."""

from drsweep.hub.build.stages import build_hub

__all__ = ["build_hub"]
