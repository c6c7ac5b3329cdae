"""Where work runs: on Ray, or in the calling process."""

from drsweep.backends.base import Backend
from drsweep.progress import Progress

INLINE = "inline"


def open_backend(address: str | None, progress: Progress) -> Backend:
    """The backend that `--address` names. Use it in a `with` block."""
    if address == INLINE:
        from drsweep.backends.inline import InlineBackend

        return InlineBackend(progress)
    from drsweep.backends.ray.backend import RayBackend

    return RayBackend(address, progress)
