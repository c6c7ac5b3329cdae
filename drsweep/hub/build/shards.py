"""Turning a few photos into Parquet shards. This is the unit of work, and of resuming, in a build."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from drsweep.errors import DrsweepError
from drsweep.hub import parquet
from drsweep.hub.imaging.augment import variants_of
from drsweep.hub.photos import Photo
from drsweep.hub.recipes import after_steps
from drsweep.hub.selection import Member
from drsweep.hub.spec import HubSpec
from drsweep.options import Json
from drsweep.store import Store
from drsweep.store.hubs import Piece, Shard, SplitName
from drsweep.store.keys import hub_folder, piece_key

_MAX_PHOTOS = 64
_MAX_BYTES = 32 * 2**20


def in_pieces(members: Sequence[Member], spec: HubSpec) -> list[Sequence[Member]]:
    """Cut the members into pieces by the hub alone, so that any number of workers gives the same shards."""
    photo_bytes = (1 + len(spec.variants)) * spec.size**2 * 3
    step = max(1, min(_MAX_PHOTOS, _MAX_BYTES // photo_bytes))
    return [members[start : start + step] for start in range(0, len(members), step)]


def write_piece(
    store: Store, fingerprint: str, number: int, spec: HubSpec, members: Sequence[tuple[Member, str]]
) -> None:
    """Preprocess the members and store their shards. Each comes with the checksum that its file must have."""
    rows: dict[SplitName, list[Json]] = defaultdict(list)
    for (photo, wanted, *_), sha256 in members:
        pixels = after_steps(read_unchanged(photo, sha256), spec.steps, spec.size)
        images = variants_of(pixels, [variant for variant, _ in wanted], spec.size, seed=sha256)
        about = {"source": photo.source, "photo": photo.id, "patient": photo.patient or photo.id}
        for (variant, split), image in zip(wanted, images, strict=True):
            rows[split].append(about | {"label": photo.label, "variant": variant, "image": image.tobytes()})
    shards = []
    for split, split_rows in rows.items():
        content = parquet.encode(split_rows)
        checksum = hashlib.sha256(content).hexdigest()
        # Named by its content, so that two builds at once cannot spoil each other's files.
        key = f"{hub_folder(fingerprint)}/{split}/{number:06}-{checksum[:12]}.parquet"
        store.write(key, content)
        shards.append(Shard(key=key, split=split, rows=len(split_rows), sha256=checksum, size=len(content)))
    Piece(shards=tuple(shards)).write(store, piece_key(fingerprint, number))


def read_unchanged(photo: Photo, sha256: str) -> bytes:
    content = photo.origin.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DrsweepError(f"{photo.id} changed while the hub was being built. Run the command again.")
    return content
