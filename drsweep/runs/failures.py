"""Telling from a traceback or a stack dump how a run failed, and what may be at fault."""

import re

from drsweep.runs.spec import Outcome, Site

_OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|MemoryError|low on memory|bad_alloc|_STATUS_ALLOC_FAILED"
)
_RAISED = re.compile(r"^((?:\w+\.)*)(\w*(?:Error|Exception|Key)\b.*)", re.MULTILINE)
# A device-side assert is the model's own fault, as an index out of range is on a CPU.
_GPU_FAULT = re.compile(
    r"UnusableGpuError|CUDA (driver )?error: (?!device-side assert)|_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR)"
)
_NODE_FAULT = re.compile(r"\[Errno |^ImportError|^ModuleNotFoundError|^drsweep\.(errors|store)\.")
# The two headings of Python's faulthandler.
_FATAL_SIGNAL = re.compile(r"^Fatal Python error: (.*)", re.MULTILINE)
_TIMEOUT = re.compile(r"^Timeout \((.*)\)!", re.MULTILINE)
_TOP_FRAME = re.compile(r'^Current thread .*\n\s+File "(?:.*/)?(.*)", line (\d+) in (.*)', re.MULTILINE)


def is_gpu_fault(traceback: str) -> bool:
    return bool(_GPU_FAULT.search(traceback)) and not _OUT_OF_MEMORY.search(traceback)


def crash(text: str, worker_died: bool, site: Site | None = None) -> Outcome:
    """The outcome of a run that ended with this traceback or stack dump. Its reason opens with the cause."""
    where = f" on {site}" if site else ""
    if signal := _FATAL_SIGNAL.search(text):
        frame = _TOP_FRAME.search(text)
        place = f", in {frame[3]} ({frame[1]}:{frame[2]})" if frame else ""
        return Outcome("lost", f"{signal[1]}{where}{place}.\n{text}", site, "node")
    if timeout := _TIMEOUT.search(text):
        advice = "If a step can take that long, raise resources.hang_minutes."
        return Outcome(
            "lost", f"It hung{where}, with no step in {timeout[1]}. {advice}\n{text}", site, "node"
        )
    if _OUT_OF_MEMORY.search(text):
        fewer = "resources.gpus: 1 and resources.parallel" if site and site.gpu else "resources.parallel"
        advice = f"Set a smaller base.micro_batch or image_size, or run fewer at once with {fewer}."
        return Outcome("failed", f"Out of memory. {advice}\n{text}", site)
    raised = _RAISED.findall(text)
    died = f"Its worker died{where}. One cause is a system that has no memory left."
    module, cause = raised[-1] if raised else ("", died if worker_died else text.strip().splitlines()[-1])
    if is_gpu_fault(text):
        return Outcome("lost", f"{site or 'Its GPU'} failed. {cause}\n{text}", site, "gpu")
    is_the_nodes = worker_died or _NODE_FAULT.search(module + cause)
    return Outcome(
        "lost" if worker_died else "failed", f"{cause}\n{text}", site, "node" if is_the_nodes else None
    )
