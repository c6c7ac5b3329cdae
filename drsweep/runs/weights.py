"""A finished run's weights as bytes. Only those of a run that has borrowed some need torch."""

from drsweep.store import Store
from drsweep.store.runs import RunRecord, read_run_file


def complete_weights(store: Store, run: RunRecord) -> bytes:
    """Return all the weights of a finished run, as a safetensors file. Raises MissingKey or Damaged."""
    if not run.borrowed:
        return read_run_file(store, run, "weights.safetensors")
    import safetensors.torch

    from drsweep.runs.borrowing import WeightsReader

    return safetensors.torch.save(WeightsReader(store).tensors(run))


def precision_of(run: RunRecord) -> str:
    """Return the number format that a run was scored in, which its later answers use too."""
    return str(run.provenance.get("precision", "float32"))
