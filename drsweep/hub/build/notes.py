"""What a build tells the user about the hub's split and the photos that it lacks."""

from collections import defaultdict
from collections.abc import Sequence

from drsweep.hub.ledger import Line, count_left_out
from drsweep.hub.photos import Photo
from drsweep.hub.selection import Selection
from drsweep.hub.spec import HubSpec
from drsweep.hub.split import has_own_split, keeps_own_split, parts_to_cut
from drsweep.progress import Progress


def note_gaps(spec: HubSpec, selection: Selection, ledger: Sequence[Line], progress: Progress) -> None:
    trained = zip(spec.classes.names, selection.counts(len(spec.classes))["train"], strict=True)
    if absent := [name for name, rows in trained if not rows]:
        progress.note_on_split(
            f"hub {spec.name}: no training photo is {' or '.join(absent)}. Check `classes`."
        )
    if spec.split.leave_out and (unused := sum(len(member.rows) == 1 for member in selection.members)):
        progress.note_on_split(
            f"hub {spec.name}: {unused:,} photos are tested and never trained on, as they were undersampled "
            "or their patients have photos in two sources."
        )
    if reasons := count_left_out(ledger):
        total, counts = sum(reasons.values()), "; ".join(f"{why}: {n:,}" for why, n in reasons.items())
        progress.note(f"hub {spec.name}: left out {total:,} ({counts}). `drsweep audit` lists them.")


def note_split(spec: HubSpec, photos: Sequence[Photo], progress: Progress) -> None:
    """Say what becomes of the sources' own split, unless the hub file has settled that."""
    split = spec.split
    owners = ", ".join(sorted({photo.source for photo in photos if photo.official_split in ("val", "test")}))
    if spec.protocol == "paper" or not keeps_own_split(split, photos):
        if has_own_split(photos) and split.official is None:
            cause = "`protocol: paper`" if spec.protocol == "paper" else "the shares under `split`"
            cause = "testing every photo" if split.rotation else cause
            progress.note_on_split(f"hub {spec.name}: the own split of {owners} is set aside for {cause}.")
        return
    to_cut = parts_to_cut(split, photos)
    trained = {photo.source for photo in photos if photo.official_split in (None, "train")}
    cuts = defaultdict(list)
    for source in sorted(trained):
        for part in sorted(to_cut[source]):
            cuts[part].append(source)
    if not split.official:
        more = [
            f" {split.shares[part]:.0%} of the other photos of {', '.join(names)} become {part}."
            for part, names in cuts.items()
        ]
        more += [" All but the test set is divided into folds."] * bool(split.folds)
        progress.note_on_split(
            f"hub {spec.name}: the own split of {owners} is kept.{''.join(more)} "
            "For another, give shares, as in `split: {val: 0.1, test: 0.1}`."
        )
    if split.without_defaults().val and "val" not in cuts:
        progress.note_on_split(
            f"hub {spec.name}: `split.val` has no effect, as its sources have validation sets."
        )
    if split.seed and not (cuts or split.folds or spec.balance):
        progress.note_on_split(
            f"hub {spec.name}: `split.seed` has no effect, as its sources settle the whole split."
        )
