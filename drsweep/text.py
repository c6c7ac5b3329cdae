"""Users' text, made safe to show."""

import re

# Control characters, line and paragraph separators, marks that turn text around, and what is no character.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Replace control characters, which would break a row or command a terminal, by a space."""
    return CONTROL.sub(" ", text)


def printable(text: str) -> str:
    """Replace control characters by a space, but keep the line breaks."""
    return "\n".join(map(one_line, text.split("\n")))
