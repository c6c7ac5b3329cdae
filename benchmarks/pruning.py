"""The epochs that the `optuna` strategy needs to reach what 60 random trials without pruning reach.

    python -m benchmarks.pruning DATA_FOLDER

Every config of a space is trained once on RetinaMNIST, by a grid. Searches then replay the stored curves,
one trial at a time, through the real strategy.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median

import drsweep
from drsweep.config.sweep import Request, Sweep, load_sweep
from drsweep.digest import digest
from drsweep.store import open_store
from drsweep.store.sweeps import Trial, find_revision

EPOCHS, RANDOM_TRIALS, SEARCH_SEEDS = 27, 60, 5
BASE = {"image_size": 16, "epochs": EPOCHS, "batch_size": 64, "model": "lenet"}  # cheap enough to train all
AXES = {
    "optimizer": ["adam", "sgd", "rmsprop"],
    "optimizer.lr": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2],
    "loss": ["cross_entropy", "mse", "regression"],
    "model.activation": ["relu", "tanh"],
    "batch_size": [64, 256],
}


def write_sweep(folder: Path, **search: object) -> str:
    document = {"name": "curves", "hub": "retinamnist", "base": BASE, "search": {"axes": AXES, **search}}
    (folder / "sweep.yaml").write_text(json.dumps(document))
    return str(folder / "sweep.yaml")


def best(trial: Trial) -> float:
    return trial.scores.get("qwk") or -1


def epochs_to_reach(target: float, sweep: Sweep, recorded: dict[str, Trial]) -> float:
    """Until a trial has completed with that score. Infinite if the space is used up first."""
    trials: list[Trial] = []
    while proposal := sweep.strategy.propose(sweep.space, trials):
        whole = recorded[digest(proposal.config)].model_copy(
            update={"number": len(trials), "drawn": proposal.drawn}
        )
        trials.append(whole)
        for epoch in range(1, len(whole.curve) + 1):
            trials[-1] = whole.model_copy(
                update={"curve": whole.curve[:epoch], "status": "pruned", "scores": {}}
            )
            if sweep.strategy.should_stop(sweep.space, trials[-1], trials):
                break
        else:
            trials[-1] = whole
        if best(trials[-1]) >= target:
            return sum(len(trial.curve) for trial in trials)
    return float("inf")


def main(data: str, store: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, store = Path(scratch), store or f"{scratch}/store"
        drsweep.launch(write_sweep(folder, strategy="grid"), data=data, store=store)
        trials = find_revision(open_store(store), "curves").trials()
        recorded, shares = {digest(trial.config): trial for trial in trials}, []
        for seed in range(SEARCH_SEEDS):
            target = max(map(best, random.Random(seed).sample(trials, RANDOM_TRIALS)))
            sweep = load_sweep(Request(write_sweep(folder, strategy="optuna", seed=seed)))
            epochs = epochs_to_reach(target, sweep, recorded)
            shares.append(epochs / (RANDOM_TRIALS * EPOCHS))
            print(f"seed {seed}: QWK {target:.3f} takes {epochs} epochs, {shares[-1]:.2f} of random's")
    print(f"median over {SEARCH_SEEDS} seeds, among {len(trials)} configs: {median(shares):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
