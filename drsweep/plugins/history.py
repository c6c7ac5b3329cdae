"""How today's plug-ins stand to those in a store: edited, or the same code as version 0.1.0 stored."""

import re
from collections.abc import Sequence

from drsweep.plugins.loading import PLUGINS
from drsweep.plugins.source import module_of, source_of
from drsweep.store import Store
from drsweep.store.plugins import Plugin, find_plugin, stored_plugin_digests
from drsweep.store.runs import RunRecord
from drsweep.store.sweeps import Revision, by_launch, revisions_of

_READS_FILES = re.compile(
    r"(.*\.)?(open|read_text|read_bytes|load_file|safe_open|imread|read_image|from_file|run_path"
    r"|spec_from_file_location)|numpy\.(load|loadtxt|genfromtxt|fromfile|memmap)|torch\.(.*\.)?load"
    r"|(pandas|pyarrow)\.(.*\.)?read_\w+|h5py\.File|joblib\.load|scipy\..*load\w+|.*\.load_checkpoint"
)
_SHARED_GENERATOR = re.compile(
    r"random\.(?!Random$).+|numpy\.random\.(?!default_rng$|Generator$|RandomState$).+|scipy\..*\.rvs"
)
_OTHER_KINDS = re.compile(r"drsweep\.training\.(optimizers|schedules)\..*|drsweep\..*\.(Optimizer|Schedule)")


def fault_of(old: Plugin) -> str | None:
    """Why runs that version 0.1.0 trained with this plug-in cannot be reused, or None if they can."""
    sources = [source_of(text) for text in old.files.values()]
    names = {name for source in sources for name in source.names()}
    today = PLUGINS.named(old.module)
    unseen = set(map(module_of, today.files if today else ())) - set(map(module_of, old.files))
    if not any(source.imports_by_name() for source in sources):
        unseen &= {name for source in sources for name in source.imports}
    if unseen:
        return f"{old.entry} imports {min(unseen)}, whose code was not in their ids"
    if any(map(_READS_FILES.fullmatch, names)) or (today and today.code == old.code and today.data):
        return f"{old.entry} reads a file, whose content was not in their ids"
    if any(map(_SHARED_GENERATOR.fullmatch, names)):
        return f"{old.entry} draws from Python's or NumPy's generator, which was not seeded"
    if any(map(_OTHER_KINDS.fullmatch, names)):
        return f"{old.entry} supplies an optimizer or a schedule, whose code was not in their ids"
    if today and today.code == old.code and PLUGINS.counts_in_every_run(today):
        return f"{old.entry} may change any run, and was not in the ids of all"
    return None


def took_part(old: Plugin, run: RunRecord) -> bool:
    """Whether a run of 0.1.0 used the plug-in. Its record lists only those of its model and its loss."""
    if old.digest in run.plugins:
        return True
    today = PLUGINS.named(old.module)
    used = {f'{kind} "{run.config[kind]["name"]}"' for kind in ("optimizer", "schedule")}
    return bool(today and (PLUGINS.counts_in_every_run(today) or used & set(PLUGINS.defined_in(today))))


def keep_old_versions(plugins: Sequence[Plugin], store: Store, sweep: str) -> list[Plugin]:
    """Give each plug-in the version under which 0.1.0 soundly trained its code, and return those records.

    This sweep's own records come first. One that the store has lost is made again if the text is unchanged.
    """
    if not plugins:
        return []
    own = [
        each
        for revision in by_launch(revisions_of(store, sweep))
        for each in revision.record.plugins.values()
    ]
    as_text = (Plugin(module=plugin.module, files=plugin.files) for plugin in plugins)
    remade = {plugin.digest: plugin for plugin in as_text}
    digests = list(dict.fromkeys([*own, *stored_plugin_digests(store)]))
    found = store.map(lambda digest: remade.get(digest) or find_plugin(store, digest), digests)
    kept = []
    for plugin in plugins:
        same = (old for old in found if old and old.by_text and _is_same_code(old, plugin))
        old = next((old for old in same if not fault_of(old)), None)
        PLUGINS.set_version(plugin.module, (old or plugin).version)
        kept += [old] if old else []
    return kept


def describe_edits(plugins: Sequence[Plugin], last: Revision) -> list[str]:
    """A sentence for each plug-in whose code or declared files differ from those of a revision."""
    sentences = []
    for plugin in plugins:
        old = find_plugin(last.store, last.record.plugins.get(plugin.entry, plugin.digest))
        if old and not (_is_same_code(old, plugin) and old.data == plugin.data):
            names = ", ".join(PLUGINS.defined_in(plugin))
            runs = "every trial" if PLUGINS.counts_in_every_run(plugin) else f"{names}, and of nothing else"
            sentences.append(
                f"{plugin.entry}, or a file that it imports or declares, has been edited since {last}. "
                f"That makes new runs of {runs}."
            )
    return sentences


def _is_same_code(old: Plugin, new: Plugin) -> bool:
    return (old.module, old.code) == (new.module, new.code)
