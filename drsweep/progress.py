"""How long jobs tell the terminal, or a caller, where they are."""


class Progress:
    """Reports nothing. The command line passes a subclass that draws."""

    def note(self, text: str) -> None:
        """One line that the user should read."""

    def stage(self, name: str, done: int, total: int) -> None:
        """`done` of the `total` items of a stage are finished."""
