"""A run stores only the tensors that it changed, and borrows the others from the files that it started from.

The metadata of its `weights.safetensors` says which tensor of which file stands for each missing one. Putting
them together needs no model, so it runs no plug-in's code.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from drsweep.store import Damaged, MissingKey, Store
from drsweep.store.records import MENDED_BY_LAUNCH
from drsweep.store.runs import RunRecord, read_run_file

_LEAST_SAVING = 0.1
"""A file must supply this share of a run's weights to be worth depending on."""


class WeightsReader:
    """Reads the complete weights of many runs, and what they have borrowed alike only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._borrowed = lru_cache(maxsize=2)(self._read_borrowed)

    def tensors(self, run: RunRecord) -> dict[str, Tensor]:
        content = read_run_file(self._store, run, "weights.safetensors")
        weights = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        for key in run.borrowed:
            try:
                weights |= self._borrowed(key, header["__metadata__"][key])
            except MissingKey as error:
                raise MissingKey(
                    f"{error} It holds frozen weights of run {run.id}. {MENDED_BY_LAUNCH}"
                ) from None
        return weights

    def _read_borrowed(self, key: str, metadata: str) -> dict[str, Tensor]:
        names, checksum = json.loads(metadata)
        try:
            lender = safetensors.torch.load(self._store.read(key))
            borrowed = {name: lender[source].clone() for name, source in names.items()}
        except (SafetensorError, KeyError):
            borrowed = {}
        if not borrowed or _checksum(borrowed.values()) != checksum:
            raise Damaged(f"{self._store}/{key} is damaged, so delete it. {MENDED_BY_LAUNCH}")
        return borrowed


def without_borrowed(content: bytes, lenders: Iterable[tuple[str, bytes]]) -> tuple[bytes, tuple[str, ...]]:
    """Return the weights less those that other files hold, and the keys of the files that they then need.

    Tensors are matched by content, so it does not matter how a model has renamed or changed its backbone.
    """
    weights, metadata = safetensors.torch.load(content), {}
    for key, lender_content in lenders:
        names = _matches(weights, safetensors.torch.load(lender_content))
        if sum(weights[name].nbytes for name in names) >= _LEAST_SAVING * len(content):
            metadata[key] = json.dumps([names, _checksum(map(weights.pop, names))], separators=(",", ":"))
    return (safetensors.torch.save(weights, metadata) if metadata else content), tuple(metadata)


def _matches(weights: Mapping[str, Tensor], lender: Mapping[str, Tensor]) -> dict[str, str]:
    """Map the name of each weight that the lender holds bit for bit to its name there."""
    candidates = defaultdict(list)
    for name, tensor in sorted(lender.items()):
        candidates[_outline(tensor)].append(name)
    matches = {}
    for name, tensor in sorted(weights.items()):  # so that runs which borrow alike say so in the same words
        same = (each for each in candidates[_outline(tensor)] if _bytes(lender[each]).equal(_bytes(tensor)))
        if source := next(same, None):
            matches[name] = source
    return matches


def _outline(tensor: Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, *_bytes(tensor)[:16].tolist()


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.flatten().view(torch.uint8)


def _checksum(tensors: Iterable[Tensor]) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(_bytes(tensor).numpy().data, checksum)
    return checksum
