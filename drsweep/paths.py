"""Paths as users type them."""

from pathlib import Path


def expanded(path: str | Path) -> Path:
    """With `~` as a shell reads it: `~data`, where there is no such user, is just a name."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)
