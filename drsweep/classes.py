"""What a hub's labels mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Classes:
    """Label `i` is `names[i]`."""

    names: tuple[str, ...]
    graded: int
    """The first `graded` classes lie on an ordinal scale, in order. Zero if the classes have no order."""
    referable_from: int | None = None
    """The mildest grade that is referred to a specialist, if the scale has one."""

    def __len__(self) -> int:
        return len(self.names)


DR_GRADES = Classes(("none", "mild", "moderate", "severe", "proliferative"), graded=5, referable_from=2)
