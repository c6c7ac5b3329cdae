"""How far the time and the disk space of `--dry-run` are from what the launch then takes.

python -m benchmarks.estimates DATA [SWEEP ...]
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import drsweep
from drsweep.store import open_store

SHORTENED: dict[str, dict[str, object]] = {
    "cct_on_cpu": {"seeds": [0], "base.epochs": 3},
    "hybrid_on_cpu": {"seeds": [0], "base.epochs": 2},
    "families_on_cpu": {"base.epochs": 2},
}
_UNITS = {"s": 1, "min": 60, "h": 3600, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def first_amount(text: str) -> float:
    number, unit = re.findall(rf"([\d.,]+) ({'|'.join(_UNITS)})\b", text)[0]
    return float(number.replace(",", "")) * _UNITS[unit]


def stored_for_runs(url: str) -> int:
    """Pretrained weights are left out, as the plan leaves them out."""
    return sum(entry.size for entry in open_store(url).entries() if not entry.key.startswith("pretrained/"))


def main(data: str, *sweeps: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DRSWEEP_CACHE"] = str(Path(scratch, "cache"))
        where: dict[str, Any] = {"data": data, "store": str(Path(scratch, "store")), "address": "inline"}
        drsweep.prepare("retinamnist", **where)
        for sweep in sweeps or SHORTENED:
            changes = SHORTENED[sweep]
            started = time.perf_counter()
            plan = dict(drsweep.launch(sweep, set=changes, dry_run=True, **where))
            planned, before = time.perf_counter(), stored_for_runs(where["store"])
            drsweep.launch(sweep, set=changes, **where)
            seconds, size = time.perf_counter() - planned, stored_for_runs(where["store"]) - before
            said_seconds, said_size = first_amount(plan["time"]), first_amount(plan["disk"])
            print(
                f"{sweep}: planned in {planned - started:.0f} s. "
                f"Time {said_seconds:.1f} s for {seconds:.1f} s ({said_seconds / seconds - 1:+.0%}). "
                f"Disk {said_size / 1e6:.1f} MB for {size / 1e6:.1f} MB ({said_size / size - 1:+.0%}).",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
