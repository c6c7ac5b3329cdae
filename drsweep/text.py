"""Users' text made safe to show, and counts and lists as sentences have them."""

import re
from collections.abc import Sequence

# Control characters, line and paragraph separators, marks that turn text around, and what is no character.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Replace control characters, which would break a row or command a terminal, by a space."""
    return CONTROL.sub(" ", text)


def printable(text: str) -> str:
    """Replace control characters by a space, but keep the line breaks."""
    return "\n".join(map(one_line, text.split("\n")))


def slug(text: str) -> str:
    """Return the text's ASCII words joined by hyphens, for a label or a file's name."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    """Return such as `3.2 GB`, in powers of 1,000."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.{int(size < 99.95 * scale)}f} {unit}"
    return f"{size:.0f} B"


def with_and(items: Sequence[str]) -> str:
    """Return such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listed(items: Sequence[object], shown: int = 3) -> str:
    """Return such as `1, 2, 3 and 4 more`."""
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + more
