"""What a hub file says."""

from dataclasses import dataclass, replace
from typing import Literal

from drsweep.classes import DR_GRADES, Classes
from drsweep.errors import InputError, suggest
from drsweep.hub.grades import Grades, plain
from drsweep.hub.imaging.augment import CCTNET12, Variant
from drsweep.hub.imaging.steps import Step
from drsweep.hub.recipes import RECIPES, RecipeName
from drsweep.hub.sources import Phantom, Source
from drsweep.options import Json, identity, option, required
from drsweep.store.base import PLAIN_NAME
from drsweep.store.hubs import Rotation, SplitName

VERSION = 2
"""Raise it when the same spec and sources would give other rows or pixels."""

_USUAL_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    train: float | None = option(None, "The share of photos for training. Default: the rest.", gt=0, lt=1)
    val: float | None = option(None, "The share for validation. Default: 0.1.", gt=0, lt=1)
    test: float | Literal["each"] | None = option(
        None, "The share for testing. Default: 0.1. With `each`, the folds take turns as the test set."
    )
    seed: int = option(0, "Another seed gives another split.", ge=0)
    official: bool | None = option(
        None, "Keep the sources' own split. Default: yes, if they have one and no share is given."
    )
    folds: int | None = option(
        None, "Cross-validate over this many parts of all but the test set.", ge=2, le=20
    )
    leave_out: Literal["source"] | None = option(
        None, "Make one fold for each source, which trains on the others and is tested on that one."
    )

    def __post_init__(self) -> None:
        if isinstance(self.test, int | float) and not 0 < self.test < 1:
            raise ValueError(f"`test` must be a share above 0 and below 1, or `each`, got {self.test:g}.")
        if self.leave_out and (self.folds or self.official or self.test or self.train):
            raise ValueError("`leave_out` tests on each source in turn. Give it only `val` and `seed`.")
        if self.test == "each" and ((self.folds or 0) < 3 or self.official):
            raise ValueError(
                "`test: each` needs 3 or more `folds`, one each to test, validate and train on, and no "
                "official split. Write `split: {folds: 5, test: each}`."
            )
        val, test = self.shares["val"], self.shares["test"]
        if self.folds and (self.train is not None or val != _USUAL_SHARE):
            raise ValueError("the folds take turns as validation. Leave out `train` and `val`.")
        if self.official:
            if self.train is not None or test != _USUAL_SHARE:
                raise ValueError("an official split has its own `train` and `test`. Leave them out.")
        elif val + test >= 1:
            raise ValueError("`val` and `test` leave nothing for training. Lower them.")
        elif self.train is not None and abs((total := self.train + val + test) - 1) > 1e-6:
            raise ValueError(f"`train`, `val` and `test` add up to {total:g}. Make that 1.")

    @property
    def shares(self) -> dict[SplitName, float]:
        """Of all photos. The test share is 0 where the folds take turns as the test set."""
        val = self.val or _USUAL_SHARE
        test = 0 if self.test == "each" or self.leave_out else self.test or _USUAL_SHARE
        return {"train": 1 - val - test, "val": val, "test": test}

    @property
    def rotation(self) -> Rotation | None:
        return "each" if self.test == "each" else self.leave_out

    @property
    def is_left_to_sources(self) -> bool:
        """Whether the hub file names neither shares nor `official`."""
        return (self.train, self.val, self.test, self.official, self.leave_out) == (None,) * 5

    def without_defaults(self) -> "Split":
        """The split with every value left out that only spells out the usual one."""
        val = None if self.val == _USUAL_SHARE else self.val
        test = None if self.test == _USUAL_SHARE else self.test
        return replace(self, val=val, test=test, official=self.official or None)


@dataclass(frozen=True)
class Balance:
    cap: int = required("The most training photos that a class keeps.", ge=1)
    grades: tuple[int, ...] = option((), "The classes to cap, by number. Default: all.")


@dataclass(frozen=True)
class HubSpec:
    name: str = required("What tables call the hub. Default: the file's name.")
    sources: tuple[Source, ...] = required("The datasets, as in [aptos, idrid].", min_length=1, max_length=64)
    only: tuple[str, ...] = option((), "Use just these of the sources.")
    root: str = option("", "Where a source's relative `path` starts. Default: the hub file's folder.")
    classes: Classes = option(DR_GRADES, "The names of the classes, mildest first.")
    relabel: dict[str, int | str] = option({}, "The class, or `drop`, for each grade of the sources.")
    recipe: RecipeName | tuple[Step, ...] = option("crop", "A named recipe, or a list of steps.")
    size: int = option(64, "The side of the stored images.", ge=8, le=2048)
    dedupe: Literal["similar", "identical"] = option(
        "similar", "Whether re-saved copies count as copies, or identical files alone."
    )
    split: Split = option(Split(), "Shares, or `official`. Default: the sources' own, or 80/10/10.")
    balance: Balance | None = option(None, "Undersample common classes.")
    augment: tuple[Variant, ...] = option((), "`cctnet12`, or a list of variants to store beside each photo.")
    protocol: Literal["leak_free", "paper"] = option("leak_free", "`paper` augments first, and so leaks.")
    plugins: tuple[str, ...] = option((), "Your own Python files or packages, which add sources and steps.")

    def __post_init__(self) -> None:
        self._check_names()
        self._check_classes()
        if self.protocol == "paper" and (self.split.official or self.folds):
            raise ValueError("`protocol: paper` splits rows at random, so it has no official split or folds.")
        if self.split.leave_out and len(self.used_sources) < 2:
            raise ValueError("`leave_out: source` needs two or more sources. Add one, or change `split`.")

    @property
    def folds(self) -> int | None:
        """How many runs a config needs for one seed, if more than one."""
        return len(self.used_sources) if self.split.leave_out else self.split.folds

    @property
    def used_sources(self) -> tuple[Source, ...]:
        wanted = {title.lower() for title in self.only}
        return tuple(source for source in self.sources if not wanted or source.title.lower() in wanted)

    @property
    def steps(self) -> tuple[Step, ...]:
        return RECIPES[self.recipe] if isinstance(self.recipe, str) else self.recipe

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(name for name in CCTNET12 if name in self.augment)

    def identity(self) -> Json:
        """What shapes the hub, given its photos and their labels: no name, path or way of reading a file."""
        split = replace(self.split.without_defaults(), train=None)
        shaping = replace(self, root="", relabel={}, split=split, augment=self.variants)
        rest = {key: value for key, value in identity(shaping).items() if key not in ("name", "only")}
        sources = {source.title: [source.name, source.version] for source in self.used_sources}
        return rest | {"version": VERSION, "sources": sources, "recipe": identity(self.steps)}

    def _check_names(self) -> None:
        titles = [source.title.lower() for source in self.sources]
        for key, name in [("name", self.name), *(("sources: alias", title) for title in titles)]:
            if not PLAIN_NAME.fullmatch(name):
                raise ValueError(
                    f'{key}: "{name[:70]}" is not a plain name. Use up to 64 of A-Z a-z 0-9 _ . -'
                )
        for name in (*self.classes.names, *(source.cohort for source in self.sources)):
            if not name.isprintable():
                raise ValueError(f"{name[:70]!a} holds a character that cannot be shown. Remove it.")
        for title in titles:
            if titles.count(title) > 1:
                raise ValueError(f'sources: "{title}" is there twice. Give each its own `alias`.')
        for title in self.only:
            if title.lower() not in titles:
                raise ValueError(f'only: "{title}" is not among the sources. {suggest(title, titles)}')

    def _check_classes(self) -> None:
        classes = self.classes
        if not 2 <= len(classes) <= 256 or len({plain(name) for name in classes.names}) < len(classes):
            raise ValueError("classes: give 2 to 256 different names.")
        if classes.graded not in (0, *range(2, len(classes) + 1)):
            raise ValueError(f"classes: `graded` must be 0, for no order, or from 2 to {len(classes)}.")
        if classes.referable_from is not None and not 0 < classes.referable_from < classes.graded:
            raise ValueError("classes: `referable_from` must be a graded class other than the first.")
        if self.balance and not set(self.balance.grades) <= set(range(len(classes))):
            raise ValueError(f"balance: `grades` must lie from 0 to {len(classes) - 1}.")
        for meaning in self.relabel.values():
            try:
                Grades(classes, {}, {}).class_named(plain(meaning), shown=str(meaning))
            except InputError:
                names = [*classes.names, "drop"]
                raise ValueError(f'relabel: "{meaning}" is not a class. {suggest(meaning, names)}') from None


def as_in_0_1_0(identity: object) -> object:
    """An identity as version 0.1.0 wrote it, when every part was in its first version."""
    if isinstance(identity, list):
        return list(map(as_in_0_1_0, identity))
    if not isinstance(identity, dict):
        return identity
    written = {key: 1 if key == "version" else as_in_0_1_0(value) for key, value in identity.items()}
    if isinstance(sources := identity.get("sources"), dict):
        written["sources"] = {title: [name, 1] for title, (name, _) in sources.items()}
    return written


def smoke_version(spec: HubSpec) -> HubSpec:
    """Return the same classes, recipe and variants on a few dozen phantom photos, of at most 64 pixels.

    Args:
        spec: The hub to imitate.

    Example:
        spec = smoke_version(load_hub_file("merged"))
    """
    phantom = Phantom(patients=max(24, 4 * len(spec.classes)), even=True)
    sources, split = [phantom], Split(val=0.25, test=0.25)
    if spec.split.leave_out:
        sources.append(replace(phantom, alias="phantom-b", seed=1))
        split = Split(val=0.25, leave_out="source")
    elif spec.split.folds:
        split = Split(folds=3, test="each") if spec.split.rotation else Split(folds=2, test=0.25)
    return replace(
        spec,
        name=f"{spec.name[:58]}-smoke",
        sources=tuple(sources),
        only=(),
        root="",
        relabel={},
        size=min(spec.size, 64),
        split=split,
        balance=None,
    )
