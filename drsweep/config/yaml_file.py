"""Reading YAML 1.2, in which `1e-3` is a number and `off` is a word."""

import io
import json
import re
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, NodeEvent

from drsweep.errors import InputError, located
from drsweep.options import Json

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000

FINGERPRINT = re.compile(r"[0-9a-f]{16}")

# Text copied from a page has non-breaking spaces, which YAML takes for letters. Between words they may be.
_PASTED_SPACE = re.compile(r"(?<!\w)\xa0|\xa0(?!\w)")


class _JsonConstructor(SafeConstructor):
    """Leaves dates as the text that was typed: `name: 2026-01-31` is a name."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        # As numbers, the fingerprints 0123456789012345 and 12345678901234e5 could not be told from others.
        if (
            node.id == "scalar"
            and FINGERPRINT.fullmatch(node.value)
            and not re.fullmatch(r"[1-9]\d+", node.value)
        ):
            return node.value
        return super().construct_object(node, deep)


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_mapping(path: Path) -> Json:
    with located(path):
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.") from None
        if len(content) > MAX_BYTES:
            raise InputError(f"is larger than the limit of {MAX_BYTES // 1024} KiB. Is it the right file?")
        document = parse_yaml(content)
        if not isinstance(document, dict):
            raise InputError("expected lines of `key: value`. `drsweep init` copies examples to start from.")
        return document


def parse_yaml(source: str | bytes) -> Any:
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
        text = _PASTED_SPACE.sub(" ", text)
        _check_size(text)
        return _parser().load(text)
    except DuplicateKeyError as error:
        key = str(error.problem).split('"')[1]
        raise InputError(f'line {error.problem_mark.line + 1}: "{key}" is given twice. Keep one.') from None
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        problem = str(error.problem).replace("character '\\t' that cannot start any token", "a tab")
        raise InputError(f"line {line}: not valid YAML: {problem}. Check its spaces and brackets.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}. Save it as UTF-8 text.") from None


def as_yaml(document: Json) -> str:
    """The document as `parse_yaml` reads it back, with its keys in order and control characters escaped."""
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.width, writer.representer.sort_base_mapping_type_on_output = sys.maxsize, False
    writer.dump(document, text)
    return text.getvalue()


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _JsonConstructor
    return parser


def _check_size(source: str) -> None:
    """Measure the document as its aliases would expand it, before anything is built from it."""
    values = 0
    opened: list[tuple[str | None, int]] = []  # the anchor, and the count of values before it
    deepest: list[int] = [0]  # for each open collection, how many levels it holds so far
    anchored: dict[str | None, tuple[int, int]] = {}  # values and levels under each anchor
    for event in _parser().parse(source):
        if isinstance(event, CollectionEndEvent):
            anchor, before = opened.pop()
            levels = deepest.pop() + 1
            anchored[anchor] = (values - before, levels)
            deepest[-1] = max(deepest[-1], levels)
        elif isinstance(event, AliasEvent):
            endless = any(anchor == event.anchor for anchor, _ in opened)
            count, levels = (1, MAX_DEPTH + 1) if endless else anchored.get(event.anchor, (1, 0))
            values += count
            deepest[-1] = max(deepest[-1], levels)
        elif isinstance(event, NodeEvent):
            if isinstance(event, CollectionStartEvent):
                opened.append((event.anchor, values))
                deepest.append(0)
            values += 1
        line = event.start_mark.line + 1
        if len(opened) + deepest[-1] > MAX_DEPTH:
            raise InputError(f"line {line}: nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        if values > MAX_VALUES:
            raise InputError(f"line {line}: more than the limit of {MAX_VALUES:,} values. Shorten the file.")
