"""The first look at each photo: is it usable, and what are its checksum and its signature?"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from drsweep.digest import digest
from drsweep.hub import parquet
from drsweep.hub.copies.signatures import DECODE_AT_LEAST, signature
from drsweep.hub.imaging.pixels import check_not_black, decode
from drsweep.hub.matching import Marks
from drsweep.hub.photos import BadPhoto, Origin
from drsweep.store import Damaged, Store
from drsweep.store.keys import survey_folder

_VERSION = 3
"""Raise it, and the version in `spec`, when the same file would give another finding."""


class Survey(NamedTuple):
    sha256: str = ""
    signature: bytes = b""
    problem: str = ""

    @property
    def marks(self) -> Marks:
        return Marks(self.sha256, self.signature)


def examine(origin: Origin) -> Survey:
    try:
        content = origin.read()
        pixels, _ = decode(content, DECODE_AT_LEAST)
        check_not_black(pixels)
    except BadPhoto as problem:
        return Survey(problem=str(problem))
    return Survey(hashlib.sha256(content).hexdigest(), signature(pixels))


def survey_key(origin: Origin) -> str:
    return hashlib.sha256(origin.stamp.encode(errors="replace")).hexdigest()[:32]


def survey(store: Store, source: str, origins: Sequence[Origin]) -> dict[str, Survey]:
    """Examine some photos of a source, and keep the findings for later builds of any hub."""
    findings = {survey_key(origin): examine(origin) for origin in origins}
    rows = [{"key": key, **finding._asdict()} for key, finding in findings.items()]
    store.write(f"{survey_folder(_VERSION, source)}/{digest(list(findings))}.parquet", parquet.encode(rows))
    return findings


def earlier_findings(store: Store, sources: Iterable[str]) -> Mapping[str, Survey]:
    findings = {}
    for source in sources:
        for content in store.read_many(entry.key for entry in store.entries(survey_folder(_VERSION, source))):
            try:
                rows = parquet.decode(content).to_pylist()
            except Damaged:
                continue  # its photos are examined again
            findings.update({row.pop("key"): Survey(**row) for row in rows})
    return findings
