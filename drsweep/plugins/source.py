"""What a plug-in's source shows without being run: its imports, the files it declares, what it changes."""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache

_PROCESS_SETTING = re.compile(
    r"torch\.(set_(?!grad_enabled)\w+|use_deterministic_algorithms|backends\..*\.enable_\w+)"
    r"|torch\..*\.register_module_\w+|(timm|torchvision)\..*register_\w+"
)


class ModuleSource:
    """One file's syntax tree, in which names are resolved through its imports."""

    def __init__(self, text: str) -> None:
        self._tree = ast.parse(text)
        self._nodes = list(ast.walk(self._tree))
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        self._aliases: dict[str, str] = {}
        self.imports: set[str] = set()
        """The top-level modules that it imports anywhere, in functions and by `import_module` too."""
        for node in self._nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = top_level(alias.name)
                    self._aliases[alias.asname or top] = alias.name if alias.asname else top
                    self.imports.add(top)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                self._aliases |= {
                    each.asname or each.name: f"{node.module}.{each.name}" for each in node.names
                }
                self.imports.add(top_level(node.module))
        self.imports |= set(filter(None, map(top_level, self.texts_passed_to("import_module", "__import__"))))

    def texts_passed_to(self, *functions: str) -> list[str]:
        """The literal first arguments in calls of functions with these names."""
        return [
            call.args[0].value
            for call in self._calls
            if self._dotted(call.func).rpartition(".")[2] in functions
            and call.args
            and isinstance(call.args[0], ast.Constant)
            and isinstance(call.args[0].value, str)
        ]

    def names(self) -> set[str]:
        """Every name that it mentions, written out as in `numpy.random.rand`."""
        return {*self._aliases.values(), *filter(None, map(self._dotted, self._nodes))}

    def imports_by_name(self) -> bool:
        """Whether it may import a module whose name is known only when it runs."""
        return any(name.endswith(("import_module", "__import__")) for name in self.names())

    def only_imports(self) -> bool:
        return all(
            isinstance(node, ast.Import | ast.ImportFrom)
            or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
            for node in self._tree.body
        )

    def patches(self) -> Iterator[tuple[int, str]]:
        """The line and the target of each assignment to an attribute of something imported."""
        rebound = {
            node.arg if isinstance(node, ast.arg) else node.id
            for node in self._nodes
            if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }
        targets: list[ast.expr] = [
            node
            for node in self._nodes
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        ]
        targets += [
            call.args[0] for call in self._calls if call.args and self._dotted(call.func) == "setattr"
        ]
        for target in targets:
            root = target = target.value if isinstance(target, ast.Subscript) else target
            while isinstance(root, ast.Attribute):
                root = root.value
            is_imported = isinstance(root, ast.Name) and root.id in self._aliases and root.id not in rebound
            if is_imported and top_level(name := self._dotted(target)) not in sys.stdlib_module_names:
                yield target.lineno, name

    def changes_the_process(self) -> bool:
        """Whether it may change what other code does, as a setting of PyTorch or a new timm model does."""
        return any(self.patches()) or any(map(_PROCESS_SETTING.fullmatch, self.names()))

    def _dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""


@lru_cache(maxsize=256)
def source_of(text: str) -> ModuleSource:
    return ModuleSource(text)


def top_level(module: str) -> str:
    return module.partition(".")[0]


def module_of(file: str) -> str:
    """The top-level module that one of a plug-in's files belongs to."""
    return file.partition("/")[0].removesuffix(".py")
