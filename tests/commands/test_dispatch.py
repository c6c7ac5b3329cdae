import os
from contextlib import chdir, suppress
from hashlib import sha256
from pathlib import Path

from drsweep.commands.context import Context
from drsweep.commands.dispatch import answer_call, run_or_submit
from drsweep.progress import Progress
from drsweep.store.holds import find_holds


def work(context: Context, file: str) -> tuple[str, int]:
    return sha256(Path(file).read_bytes()).hexdigest(), len(find_holds(context.store))


def test_a_jobs_files_go_through_the_store_and_only_once(store, monkeypatch):
    weights, uploads = os.urandom(3 << 20), []

    def run_job(address, job, entrypoint, folder, *_):
        uploads.append(sorted(path.name for path in folder.iterdir()))
        with chdir(folder), suppress(SystemExit):
            answer_call()
        return 0

    def pack(folder):
        (folder / "weights.pt").write_bytes(weights)
        return {"file": "weights.pt"}

    monkeypatch.setattr("drsweep.backends.ray.jobs.run_job", run_job)
    context, stored = Context(store, None, "http://127.0.0.1:1", Progress()), []
    for _ in range(2):
        assert run_or_submit(work, context, {}, pack) == (sha256(weights).hexdigest(), 2)
        stored.append(store.entries("jobs"))
    assert uploads == [["call.json", "drsweep"]] * 2
    assert stored[0] == stored[1]
    assert [file.size for file in stored[0]] == [len(weights)]
    assert not find_holds(store)
