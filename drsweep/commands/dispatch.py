"""Doing a command's work here, or submitting it as a job, so that a laptop may disconnect.

A job gets a folder with this copy of drsweep and the call to make. It answers through a record in the store,
which also proves that the cluster sees that store.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter

import drsweep
from drsweep.commands.context import Context
from drsweep.config.bundled import FOLDERS, bundled_files
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError, InputError
from drsweep.options import Json
from drsweep.store import Store, open_store
from drsweep.store.keys import job_key
from drsweep.store.records import Part, Record, new_attempt

T = TypeVar("T")
_CALL = "call.json"
_ENTRYPOINT = f"python -c 'from {__name__} import answer_call; answer_call()'"


class JobRecord(Record):
    """How a job stands. Its submitter writes it first, and deletes it on leaving."""

    accepted: bool = False
    exit_code: int | None = None
    error: str | None = None
    result: Any = None


class _Call(Part):
    module: str
    function: str
    arguments: Json
    store: str
    data: str | None
    key: str


def run_or_submit(
    work: Callable[..., T],
    context: Context,
    arguments: Json,
    pack: Callable[[Path], Json] = lambda _folder: {},
    detach: bool = False,
) -> T | None:
    """Return `work(context, **arguments)`, or with `detach` None once the cluster has accepted the job.

    `pack` puts files in the job's folder, and returns the arguments that stand for them there.
    """
    if not context.submits:
        if detach:
            raise InputError("--detach needs a cluster to run the job. Add --address http://HEAD:8265.")
        return work(context, **arguments)
    from drsweep.backends.ray.jobs import run_job

    store, job = context.store, f"drsweep-{work.__module__.rpartition('.')[2]}-{new_attempt()}"
    key, types = job_key(job), _adapters(work)
    store.check_writable()
    with tempfile.TemporaryDirectory(prefix="drsweep-job-") as scratch:
        folder = Path(scratch)
        _copy_package(folder / "drsweep")
        packed = {
            name: types[name].dump_python(value, mode="json")
            for name, value in (arguments | pack(folder)).items()
        }
        data = context.data and open_store(context.data).url
        call = _Call(
            module=work.__module__,
            function=work.__name__,
            arguments=packed,
            store=store.url,
            data=data,
            key=key,
        )
        (folder / _CALL).write_text(call.model_dump_json(), encoding="utf-8")
        JobRecord().write(store, key)
        try:
            code = run_job(
                str(context.address),
                job,
                _ENTRYPOINT,
                folder,
                context.progress,
                lambda: detach and JobRecord.read(store, key).accepted,
            )
            record = JobRecord.read(store, key)
        finally:
            store.delete(key)
    if code is None:
        return None
    if record.error or record.exit_code is None:
        kind = InputError if code == InputError.exit_code else DrsweepError
        raise kind(record.error or "The job ended, for the reason above.")
    result: T = types["return"].validate_python(record.result)
    return result


def answer_call() -> None:
    """Make the call in the working folder. This is what a job runs."""
    call = _Call.model_validate_json(Path(_CALL).read_bytes())
    store = open_store(call.store)
    progress = _JobProgress(store, call.key)
    try:
        if not store.exists(call.key):
            raise InputError(
                f"The cluster cannot see the store {store}. Use an s3:// prefix, or a shared file system."
            )
        work = getattr(import_module(call.module), call.function)
        types = _adapters(work)
        arguments = {name: types[name].validate_python(value) for name, value in call.arguments.items()}
        result = work(Context(store, call.data, "auto", progress), **arguments)
        problem = getattr(result, "problem", None)
        record = JobRecord(
            exit_code=1 if problem else 0, result=types["return"].dump_python(result, mode="json")
        )
    except DrsweepError as error:
        problem, record = str(error), JobRecord(exit_code=error.exit_code, error=str(error))
    if not progress.tell(record) and problem:
        progress.note(problem)
    sys.exit(record.exit_code)


class _JobProgress(TerminalProgress):
    def __init__(self, store: Store, key: str) -> None:
        super().__init__()
        self._store, self._key = store, key

    def accepted(self) -> None:
        self.tell(JobRecord(accepted=True))

    def tell(self, record: JobRecord) -> bool:
        """Write the record if the submitter still waits for it, and return whether it does."""
        try:
            if is_awaited := self._store.exists(self._key):
                record.write(self._store, self._key)
        except DrsweepError:
            return False
        return is_awaited


def _adapters(work: Callable[..., object]) -> dict[str, TypeAdapter[Any]]:
    return {name: TypeAdapter(hint) for name, hint in get_type_hints(work).items() if hint is not Context}


def _copy_package(target: Path) -> None:
    shutil.copytree(Path(drsweep.__file__).parent, target, ignore=shutil.ignore_patterns("__pycache__"))
    for bundle in FOLDERS:
        (target / "bundled" / bundle).mkdir(parents=True, exist_ok=True)
        for path in bundled_files(bundle).values():
            shutil.copyfile(path, target / "bundled" / bundle / path.name)
