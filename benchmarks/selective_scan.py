"""The selective scan, forward and backward, against a PyTorch loop over `unbind` with autograd.

python -m benchmarks.selective_scan
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from benchmarks.timing import speedup
from drsweep.models.selective_scan import selective_scan

# Steps, photos, channels. VMamba-m scans 3,136 steps of 96 channels and 784 of 192 in its first two stages.
CASES = [(784, 1, 32), (3136, 1, 32), (784, 2, 192), (3136, 2, 96)]
DIRECTIONS, STATES = 4, 16


def plain_loop(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """All that can be is computed outside the loop, as in the usual reference code."""
    decays = (delta.unsqueeze(-2) * a).exp()
    inputs = (delta * x).unsqueeze(-2) * b.unsqueeze(-1)
    state, states = torch.zeros_like(inputs[0]), []
    for decay, entering in zip(decays.unbind(), inputs.unbind(), strict=True):
        state = decay * state + entering
        states.append(state)
    return (c.unsqueeze(-2) @ torch.stack(states)).squeeze(-2)


def gradients(scan: Callable[..., Tensor], inputs: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(scan(*inputs).square().mean(), inputs)


def peak_megabytes(work: Callable[[], object]) -> float:
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        work()
    events = [event for event in profiled.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())])
    return changes.cumsum(0).max().item() / 1e6


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for steps, photos, channels in CASES:
        x, delta = torch.rand(2, steps, photos, DIRECTIONS, channels)
        b, c = torch.randn(2, steps, photos, DIRECTIONS, STATES)
        a = -torch.arange(1.0, STATES + 1)[:, None].repeat(DIRECTIONS, 1, channels)
        inputs = [tensor.clone().requires_grad_() for tensor in (x, delta / 10, a, b, c)]
        loop, ours = partial(gradients, plain_loop, inputs), partial(gradients, selective_scan, inputs)
        torch.testing.assert_close(ours(), loop())
        memory = f"peak memory {peak_megabytes(ours):.0f} MB against {peak_megabytes(loop):.0f} MB"
        print(f"{steps} steps, batch {photos}, {channels} channels: {speedup(ours, loop)}; {memory}")


if __name__ == "__main__":
    main()
