"""The plug-ins of an exported model: writing them, and running them only when the user names their code."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from drsweep.errors import InputError, located
from drsweep.plugins.loading import PLUGINS
from drsweep.plugins.modules import UserModule, locate_plugin, plugin_of, read_modules
from drsweep.plugins.source import module_of
from drsweep.store import open_store
from drsweep.store.plugins import FOLDER, Plugin, find_plugin


def exported_files(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    """Each plug-in's source, to be read and named, with its record and its declared files."""
    files: dict[str, bytes] = {}
    for plugin in plugins:
        files |= {f"{FOLDER}/{name}": text.encode() for name, text in plugin.files.items()}
        files |= dict(plugin.stored_files())
    return files


def activate_exported(references: Sequence[str], digests: Mapping[str, str], folder: Path) -> None:
    """Run the source that `--plugin` names, if it is the code that the model in `folder` was trained with."""
    with located("--plugin"):
        paths = [locate_plugin(reference, Path()) for reference in references]
        named = read_modules(paths)
    plugins = []
    origins: dict[str, Path] = {}
    for entry, digest in digests.items():
        trained = find_plugin(open_store(str(folder)), digest) or _of_0_1_0(entry, digest, folder, named)
        modules = read_modules(paths, also=map(module_of, trained.files)) if trained else {}
        texts = {file: text for module in modules.values() for file, text in module.files.items()}
        if trained and trained.module in named and texts.keys() >= trained.files.keys():
            today = trained.model_copy(update={"files": {file: texts[file] for file in trained.files}})
            if today.code == trained.code:
                plugins.append(today)
                origins |= {name: module.folder for name, module in modules.items()}
                continue
        if trained is None:
            raise InputError(f"{folder / FOLDER} is damaged, or has been edited. Copy or export it again.")
        cause = (
            "What --plugin names is not the code" if references else "It needs code of its own, the plug-in"
        )
        raise InputError(
            f"{folder}: {cause} that it was trained with. That runs only if you name it: read it, "
            f"then add --plugin {folder / FOLDER / entry}"
        )
    PLUGINS.activate(plugins, origins)


def _of_0_1_0(entry: str, digest: str, folder: Path, named: dict[str, UserModule]) -> Plugin | None:
    """Rebuild the plug-in of an export by 0.1.0, which has no record, from the modules beside it."""
    name, exported = module_of(entry), folder / FOLDER / entry
    for modules in (named, read_modules([exported.resolve()]) if exported.exists() else {}):
        beside = {
            key: module
            for key, module in modules.items()
            if name in modules
            and module.folder == modules[name].folder
            and not {f"{key}.py", f"{key}/__init__.py"}.isdisjoint(module.files)
        }
        if (
            name in beside
            and (old := Plugin(module=name, files=plugin_of(name, beside).files)).digest == digest
        ):
            return old
    return None
