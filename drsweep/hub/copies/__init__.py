"""The signatures and tests by which `drsweep.hub.matching` tells copies of a photo from other photos."""
