"""How much training drsweep's default search needs, against stock Optuna, on recorded learning curves.

    python -m benchmarks.search CURVES.npz --format json

docs/search.md gives the method and the form of the file.
"""

import argparse
import json
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from joblib import cpu_count

from benchmarks.search.comparison import OWN, Case, Comparison, as_text, tasks_in, trace_of
from benchmarks.search.peers import PEERS

REPLAYS = 24
"""Of each method for each number of workers, by default. They are shared among the tasks."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__.splitlines()[0])
    parser.add_argument("curves", type=Path)
    parser.add_argument("--format", choices=["table", "json"], default="table")
    parser.add_argument("--tasks", type=int, nargs="+", help="their places in the file, from 0; default: all")
    parser.add_argument("--seeds", type=int, help=f"for each task; default: {REPLAYS} among all tasks")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--budget", type=float, default=20, help="in full runs; default: 20")
    parser.add_argument("--search", type=json.loads, default={}, help='as in \'{"sampler": "tpe"}\'')
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' replays")
    parser.add_argument("--processes", type=int, default=cpu_count())
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    tasks = tasks_in(arguments.curves)
    indices = arguments.tasks or range(len(tasks))
    seeds = range(arguments.seeds or math.ceil(REPLAYS / len(indices)))
    # Tasks may share their configs, so each has its own seeds, or one lucky draw would count many times.
    cases = [
        Case(method, workers, task, 1000 * task + seed)
        for seed, task, workers, method in product(seeds, indices, arguments.workers, [OWN, *PEERS])
    ]
    traces = {}
    with ProcessPoolExecutor(arguments.processes) as pool:
        for case, trace in zip(cases, pool.map(trace_of, cases, [arguments] * len(cases)), strict=True):
            traces[case] = trace
            if len(traces) % 32 == 0:
                print(f"{len(traces)} of {len(cases)} replays", file=sys.stderr)
    summary = Comparison(tasks, traces, arguments.budget).summary()
    print(json.dumps(summary) if arguments.format == "json" else as_text(summary))


if __name__ == "__main__":
    main()
