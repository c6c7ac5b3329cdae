"""The names under which hubs, runs and revisions are stored."""

import ast
import hashlib
import json
from functools import lru_cache


def digest(identity: object) -> str:
    """A short, stable name for a JSON value. The order of a mapping's keys does not count."""
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


_WITHOUT_EFFECT = ("kind", "type_comment", "type_ignores")


@lru_cache(maxsize=4096)
def code_digest(text: str) -> str:
    """Digest Python code by its syntax tree. Unlike `ast.dump`, it is the same in every Python."""
    nodes: list[ast.AST] = [ast.parse(text)]
    reads_docstrings = any(getattr(node, "attr", None) == "__doc__" for node in ast.walk(nodes[0]))

    def written(value: object) -> str | int:
        if not isinstance(value, ast.AST):
            return ascii(value)
        nodes.append(value)
        return len(nodes)

    described = []
    for node in nodes:
        fields: dict[str, object] = {}
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                value = [written(item) for item in value if reads_docstrings or not _is_idle(item, node)]
            elif value is not None:
                value = written(value)
            if value and name not in _WITHOUT_EFFECT:
                fields[name] = value
        described.append([type(node).__name__, fields])
    return digest(described)


def _is_idle(node: object, parent: ast.AST) -> bool:
    if isinstance(parent, ast.JoinedStr):  # some versions pad an f-string with empty parts
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
