"""Taking paths out of configs, labels and error messages, as tables get passed around."""

import re
from collections.abc import Callable
from typing import Any

from drsweep.digest import digest

# A slash alone makes no path: `w/o SE` is a label, and `timm/resnet50.a1_in1k` is a public model.
_ROOTED = r"(?:[a-z0-9]+://|[a-z]:[\\/]|\\\\|(?:~|\.\.?)?/)[\w.]"
_SUFFIX = r"\.(?:safetensors|pth?|bin|ckpt|npz|py|ya?ml|csv|xlsx?)\b"
_PHOTO = r"\.(?:jpe?g|png|tiff?|bmp|webp|dcm)\b"
_PATH = re.compile(
    rf"(?<![^\s'\"`=:,(\[{{])(?:{_ROOTED}|[^\s'\"]*(?:[\\/][^\s'\"]*{_SUFFIX}|{_PHOTO}))", re.I
)
_PATH_IN_LABEL = re.compile(rf"{_PATH.pattern}.*?(?=, \w+: |\)\]|\)?$)", re.I)


def with_texts_replaced(value: Any, replace: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: with_texts_replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts_replaced(item, replace) for item in value]
    return replace(value) if isinstance(value, str) else value


def config_without_paths(value: Any) -> Any:
    """Replace each path by its file's name and a short digest, which keeps two `model.pt` apart."""
    return with_texts_replaced(value, lambda text: _file_name(text) if _is_path(text) else text)


def _is_path(text: str) -> bool:
    return bool(_PATH.match(text) or re.search(rf"[\\/].*{_SUFFIX}$", text))


def label_without_paths(label: str) -> str:
    """Replace each path in a label, such as `timm (weights: /a/b.pt, head: mlp)`, by its file's name."""
    return _PATH_IN_LABEL.sub(lambda path: _file_name(path[0]), label)


def _file_name(path: str) -> str:
    name = re.split(r"[\\/]", path.rstrip("\\/"))[-1]
    return f"{name}#{digest(path)[:4]}"


def reason_without_paths(reason: str) -> str:
    """Return the first line, up to the first path. A path may hold spaces, so its end is unknown."""
    line = reason.strip().partition("\n")[0][:300]
    path = _PATH.search(line)
    return line[: path.start()].rstrip("'\"`([{") + "(path left out)" if path else line
