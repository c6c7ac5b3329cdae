"""Doing a command's work here, or submitting it as a job, so that a laptop may disconnect.

A job gets a folder with this copy of drsweep and the call to make. The user's files reach it through the
store, as Ray uploads no more than 100 MiB. It answers through a record there, which also proves that the
cluster sees that store.
"""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter

import drsweep
from drsweep.commands.context import Context
from drsweep.config.bundled import FOLDERS, bundled_files
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError, InputError
from drsweep.files import replacing
from drsweep.options import Json
from drsweep.progress import announce
from drsweep.store import Damaged, Store, open_store
from drsweep.store.holds import working_in
from drsweep.store.keys import job_file_key, job_key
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
    files: dict[str, str]
    """The checksum of each file to fetch from the store, by its path in the job's folder."""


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
        return _held(work, context, arguments)
    from drsweep.backends.ray.jobs import run_job

    store, job = context.store, f"drsweep-{_command(work)}-{new_attempt()}"
    key, types = job_key(job), _adapters(work)
    store.check_writable()
    with (
        tempfile.TemporaryDirectory(prefix="drsweep-job-") as scratch,
        working_in(store, _command(work), context.progress) as holder,
    ):
        folder, parcel = Path(scratch, "job"), Path(scratch, "files")
        _copy_package(folder / "drsweep")
        parcel.mkdir()
        packed = {
            name: types[name].dump_python(value, mode="json")
            for name, value in (arguments | pack(parcel)).items()
        }
        if holder:
            holder.narrow_to()  # it needs only the job's files, and the job takes a hold of its own
        data = context.data and open_store(context.data).url
        call = _Call(
            module=work.__module__,
            function=work.__name__,
            arguments=packed,
            store=store.url,
            data=data,
            key=key,
            files=_send(parcel, store),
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
        _fetch(call.files, store, Path())
        work = getattr(import_module(call.module), call.function)
        types = _adapters(work)
        arguments = {name: types[name].validate_python(value) for name, value in call.arguments.items()}
        result = _held(work, Context(store, call.data, "auto", progress), arguments)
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


def _held(work: Callable[..., T], context: Context, arguments: Json) -> T:
    with working_in(context.store, _command(work), context.progress) as holder:
        return work(replace(context, holder=holder), **arguments)


def _command(work: Callable[..., object]) -> str:
    return work.__module__.rpartition(".")[2]


def _send(folder: Path, store: Store) -> dict[str, str]:
    """Put a folder's files in the store, unless an earlier job has left them there."""
    files, checksums = sorted(path for path in folder.rglob("*") if path.is_file()), {}
    for done, path in enumerate(files):
        announce("Sending the job's files", done, len(files))
        content = path.read_bytes()
        checksum = checksums[path.relative_to(folder).as_posix()] = hashlib.sha256(content).hexdigest()
        if store.size(job_file_key(checksum)) != len(content):
            store.write(job_file_key(checksum), content)
    announce("Sending the job's files", len(files), len(files))
    return checksums


def _fetch(files: dict[str, str], store: Store, folder: Path) -> None:
    for name, checksum in files.items():
        content = store.read(job_file_key(checksum))
        if hashlib.sha256(content).hexdigest() != checksum:
            store.delete(job_file_key(checksum))
            raise Damaged(f"{Path(name).name} was damaged on its way through the store. Repeat the command.")
        with replacing(folder / name) as file:
            file.write(content)


def _adapters(work: Callable[..., object]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(work, include_extras=True)
    return {name: TypeAdapter(hint) for name, hint in hints.items() if hint is not Context}


def _copy_package(target: Path) -> None:
    shutil.copytree(Path(drsweep.__file__).parent, target, ignore=shutil.ignore_patterns("__pycache__"))
    for bundle in FOLDERS:
        (target / "bundled" / bundle).mkdir(parents=True, exist_ok=True)
        for path in bundled_files(bundle).values():
            shutil.copyfile(path, target / "bundled" / bundle / path.name)
