"""A command's flags and help, read from the signature and docstring of its function in `drsweep.commands`.

The function's source is parsed and not imported, so that `--help` need not wait for torch.
"""

import ast
import re
from collections.abc import Iterator
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from drsweep import api, commands
from drsweep.results.exports import FORMATS

_TYPES = {"bool": bool, "int": int, "float": float, "Overrides": list[str], "Sequence[Place]": list[str]}
_LOWEST = {"top": 1, "trial": 0}
_DEFAULTS = {
    "store": " Default: $DRSWEEP_STORE, or drsweep-store.",
    "data": " Default: $DRSWEEP_DATA.",
    "address": " A cluster is auto, HOST:PORT, or http://HEAD:8265 to submit a job."
    " Default: $DRSWEEP_ADDRESS, or $RAY_ADDRESS.",
    "set": " Write KEY=VALUE, and repeat the flag for more.",
}
# `--format` also chooses what goes to standard output, which a function has no use for.
_FORMATS: dict[str, Any] = {
    "leaderboard": Literal[*FORMATS],
    "audit": Literal["table", "json"],
    "predict": Literal["table", "csv"],
}


class Declaration:
    """What a command's function declares."""

    def __init__(self, name: str) -> None:
        source = Path(commands.__file__).with_name(f"{api.MODULES[name]}.py").read_bytes()
        functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
        self._function = next(node for node in functions if node.name == name)
        docstring = ast.get_docstring(self._function) or ""
        self._help = dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", docstring, re.MULTILINE))
        self.summary = self._for_the_shell(docstring.partition("\n\n")[0])

    def parameters(self) -> Iterator[Parameter]:
        """Yield the parameters as typer reads them: positional ones as arguments, the others as flags."""
        name, declared = self._function.name, self._function.args
        absent: list[ast.expr | None] = [None] * (len(declared.args) - len(declared.defaults))
        for each, default in zip(declared.args, [*absent, *declared.defaults], strict=True):
            yield self._parameter(each, default, typer.Argument)
        if declared.vararg:
            many = ast.arg(declared.vararg.arg, ast.parse("Sequence[Place]", mode="eval").body)
            yield self._parameter(many, None if declared.args else ast.Constant(None), typer.Argument)
        for each, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True):
            if each.arg != "format":
                yield self._parameter(each, default, typer.Option, f"--{each.arg.replace('_', '-')}")
        if name in _FORMATS:
            text = self._for_the_shell(self._help.get("format", "The format of what is printed."))
            flag = typer.Option(case_sensitive=False, help=text)
            hint = Annotated[_FORMATS[name] | None, flag]  # type: ignore[valid-type]
            yield Parameter("format", Parameter.KEYWORD_ONLY, default=None, annotation=hint)

    def bind(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the function's positional and keyword arguments for these values of the flags."""
        declared = self._function.args
        more = values[declared.vararg.arg] or () if declared.vararg else ()
        given = {each.arg: values[each.arg] for each in declared.kwonlyargs if values[each.arg] is not None}
        return [*(values[each.arg] for each in declared.args), *more], given

    def _parameter(self, declared: ast.arg, default: ast.expr | None, kind: Any, *flag: str) -> Parameter:
        name, hint = declared.arg, ast.unparse(declared.annotation or ast.Constant(None))
        text = self._for_the_shell(self._help[name]) + _DEFAULTS.get(name, "")
        value = Parameter.empty if default is None else ast.literal_eval(default)
        annotation = Annotated[  # type: ignore[valid-type]
            _TYPES.get(hint.removesuffix(" | None"), str), kind(*flag, help=text, min=_LOWEST.get(name))
        ]
        return Parameter(
            name, Parameter.KEYWORD_ONLY, default=None if value == () else value, annotation=annotation
        )

    def _for_the_shell(self, text: str) -> str:
        flags = {each.arg: f"--{each.arg.replace('_', '-')}" for each in self._function.args.kwonlyargs}
        return re.sub(r"`(.*?)`", lambda quoted: flags.get(quoted[1], quoted[1]), " ".join(text.split()))
