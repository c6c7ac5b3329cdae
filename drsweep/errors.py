"""Errors that the command line shows as a message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DrsweepError(Exception):
    """Something went wrong that the user's input did not cause. Exit code 1."""

    exit_code = 1


class InputError(DrsweepError):
    """The user's input is at fault. The message names the place, the cause and the next step."""

    exit_code = 2


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def suggest(word: object, known: Iterable[str]) -> str:
    """The next step after an unknown name: the closest known one, or else all of them."""
    names = list(known)
    if closest := get_close_matches(str(word).lower(), names, n=1):
        return f'Did you mean "{closest[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
