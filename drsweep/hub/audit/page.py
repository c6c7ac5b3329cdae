"""An audit as one offline page, with each leak and each group of copies as photos side by side."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from drsweep import __version__
from drsweep.hub import parquet
from drsweep.hub.audit.accounts import Audit, Group, places_of
from drsweep.hub.audit.findings import Verdict, totals, verdicts
from drsweep.hub.imaging.augment import ORIGINAL
from drsweep.hub.imaging.pixels import Pixels, decode, shrunk
from drsweep.hub.ledger import Line
from drsweep.hub.photos import BadPhoto, Origin
from drsweep.pages import jpeg_url, page_environment
from drsweep.store import Damaged, Store, StoreError
from drsweep.store.hubs import HubRecord

PHOTOS_PER_SECTION = 400
PHOTOS_PER_GROUP = 8
_REJECTED_SHOWN = 200
_SIDE = 200


class Thumbnail(NamedTuple):
    url: str
    remark: str = ""


class _ShownGroup(NamedTuple):
    patient: str | None
    lines: Group
    hidden: int
    grades_differ: bool


class _Section(NamedTuple):
    key: str
    verdict: Verdict
    groups: list[_ShownGroup]
    hidden: int


def render_audit(
    audit: Audit,
    cautions: Sequence[str],
    origins: Mapping[str, Origin],
    stored: tuple[Store, HubRecord] | None = None,
) -> bytes:
    """Return the page, with pictures from the raw photos in `origins` or else from the `stored` hub."""
    report = audit.as_json()
    found = verdicts(report)
    listed = {f"leaks.{kind}": list(groups.values()) for kind, groups in audit.leaks.items()}
    listed |= {"duplicates": audit.copies, "look_alikes": audit.look_alikes}
    sections = [_section(key, found[key], groups) for key, groups in listed.items() if key in found]
    shown = {line.id: line for section in sections for group in section.groups for line in group.lines}
    thumbnails = _from_raw_photos(shown.values(), origins)
    away = [line for line in shown.values() if line.id not in thumbnails]
    if stored and away:
        thumbnails |= _from_hub(away, audit.held, *stored)
    page = (
        page_environment("drsweep.hub.audit")
        .get_template("page.html")
        .render(
            report=report,
            totals=totals(report),
            cautions=cautions,
            sections=sections,
            rejected=found["rejected"],
            rejected_shown=_REJECTED_SHOWN,
            thumbnails=thumbnails,
            away=len(away),
            places_of=places_of if "leaks.patients" in found else lambda line: [],
            version=__version__,
        )
    )
    return page.encode()


def _section(key: str, verdict: Verdict, groups: Sequence[Group]) -> _Section:
    shown: list[_ShownGroup] = []
    room = PHOTOS_PER_SECTION
    for group in groups:
        lines = _from_every_split(group)
        if (room := room - len(lines)) < 0:
            break
        patient = group[0].patient if key == "leaks.patients" else None
        grades_differ = not patient and len({line.label for line in group}) > 1
        shown.append(_ShownGroup(patient, lines, len(group) - len(lines), grades_differ))
    return _Section(key, verdict, shown, len(groups) - len(shown))


def _from_every_split(group: Group) -> Group:
    """Cut a large group to a few photos from each split, so that its leak stays in sight."""
    by_place = defaultdict(list)
    for line in group:
        by_place[line.fold, *line.splits].append(line)
    in_turn = [line for turn in zip_longest(*by_place.values()) for line in turn if line]
    return sorted(in_turn[:PHOTOS_PER_GROUP], key=lambda line: [not count for count in line.rows])


def _from_raw_photos(lines: Collection[Line], origins: Mapping[str, Origin]) -> dict[str, Thumbnail]:
    def thumbnail(line: Line) -> Thumbnail | None:
        with suppress(BadPhoto, StoreError):
            content = origins[line.id].read()
            if hashlib.sha256(content).hexdigest() == line.sha256:  # or it is no longer the photo audited
                return Thumbnail(_data_url(decode(content, _SIDE)[0]))
        return None

    at_hand = [line for line in lines if line.id in origins]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        thumbnails = list(pool.map(thumbnail, at_hand))
    return {line.id: each for line, each in zip(at_hand, thumbnails, strict=True) if each}


def _from_hub(lines: Group, held: Group, store: Store, record: HubRecord) -> dict[str, Thumbnail]:
    """Take pictures from the shards. For a photo that was left out, an identical file stands in."""
    by_checksum = {line.sha256: line for line in held}
    stand_ins = {line.id: line if line.splits else by_checksum.get(line.sha256) for line in lines}
    urls = dict(_stored_pictures([line for line in stand_ins.values() if line], store, record))
    return {
        name: Thumbnail(urls[line.id], "as stored" if line.id == name else "an identical file, as stored")
        for name, line in stand_ins.items()
        if line and line.id in urls
    }


def _stored_pictures(lines: Group, store: Store, record: HubRecord) -> Iterator[tuple[str, str]]:
    wanted, size = {line.id: line.splits for line in lines}, record.summary.size
    for shard in record.shards:
        if any(shard.split in splits for splits in wanted.values()):
            with suppress(Damaged, StoreError):  # the page then says that the photo is not at hand
                for row in parquet.decode(store.read(shard.key)).to_pylist():
                    if row["variant"] == ORIGINAL and wanted.pop(row["photo"], None):
                        pixels = np.frombuffer(row["image"], np.uint8).reshape(size, size, 3)
                        yield row["photo"], _data_url(pixels)


def _data_url(pixels: Pixels) -> str:
    return jpeg_url(shrunk(pixels, _SIDE), quality=80)
