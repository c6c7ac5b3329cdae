"""What `--smoke` makes of a config: the same kind of run, small enough to take seconds."""

from dataclasses import replace

from drsweep.training.config import RunConfig

SMOKE_TRIALS = 3


def miniature(config: RunConfig) -> RunConfig:
    return replace(
        config,
        model=config.model.miniature(),
        image_size=min(config.image_size, 64),
        epochs=min(config.epochs, 2),
        batch_size=min(config.batch_size, 16),
        micro_batch=None,
        init_from=None,
    )
