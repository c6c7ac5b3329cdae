"""One file for each dataset. Importing this package registers them all."""

from drsweep.hub.sources import aptos, ddr, eyepacs, folders, idrid, messidor2, retinamnist, table  # noqa: F401
from drsweep.hub.sources.base import Source
from drsweep.hub.sources.phantom import Phantom

__all__ = ["Phantom", "Source"]
