"""The selective scan, with its own backward pass, in plain PyTorch.

Autograd through a loop over time keeps several tensors for each step and launches a dozen kernels. Here
all that does not depend on the previous state is computed for many steps at once, which leaves one in-place
multiply-add a step. States are kept only where a chunk of steps ends, and the backward pass recomputes
the rest, so memory does not grow with the state size.

Shapes: L steps, B photos, K directions, N states, D channels. Time comes first, so that a step is one
contiguous block, and channels come last, where the broadcasts vectorise.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# State values in a chunk. On a CPU a chunk should stay in the cache; on a GPU it should fill the kernels.
CHUNK_VALUES = {"cpu": 1 << 18, "cuda": 1 << 26}
FEWEST_CHUNK_STEPS = 8


def selective_scan(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """y[t] = c[t]·h[t], where h[t] = exp(delta[t]·a)·h[t−1] + delta[t]·b[t]·x[t], in float32 or better.

    x, delta and y are L×B×K×D, a is K×N×D, and b and c are L×B×K×N.
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    x, delta, a, b, c = (tensor.to(dtype).contiguous() for tensor in (x, delta, a, b, c))
    with torch.autocast(x.device.type, enabled=False):
        y: Tensor = _Scan.apply(delta * x, delta, a, b, c)
    return y


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        chunks = _Chunks(u, delta, a, b)
        y = torch.empty_like(u)
        starts = u.new_zeros(len(chunks.spans) + 1, *chunks.state_shape)
        for index, span in enumerate(chunks.spans):
            _, states = chunks.run(span, starts[index])
            starts[index + 1] = states[-1]
            torch.matmul(c[span].unsqueeze(-2), states, out=y[span].unsqueeze(-2))
        ctx.save_for_backward(u, delta, a, b, c, starts)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, ...]:
        u, delta, a, b, c, starts = ctx.saved_tensors
        chunks, d_y = _Chunks(u, delta, a, b), d_y.contiguous()
        d_u, d_delta, d_b, d_c = (torch.empty_like(tensor) for tensor in (u, delta, b, c))
        d_a, from_later = torch.zeros_like(a), torch.zeros_like(starts[0])
        buffer = torch.empty_like(chunks.states)
        d_steps = buffer.unbind()
        for index, span in reversed(list(enumerate(chunks.spans))):
            decay, states = chunks.run(span, starts[index])
            d_states = torch.mul(c[span].unsqueeze(-1), d_y[span].unsqueeze(-2), out=buffer[: len(states)])
            d_states[-1] += from_later
            for step in range(len(states) - 1, 0, -1):
                d_steps[step - 1].addcmul_(chunks.decay_steps[step], d_steps[step])
            torch.matmul(d_y[span].unsqueeze(-2), states.mT, out=d_c[span].unsqueeze(-2))
            torch.matmul(u[span].unsqueeze(-2), d_states.mT, out=d_b[span].unsqueeze(-2))
            torch.matmul(b[span].unsqueeze(-2), d_states, out=d_u[span].unsqueeze(-2))
            # The gradient of delta·a is d_states × decay × the state before.
            d_exponent = decay.mul_(d_states)
            from_later.copy_(d_exponent[0])
            d_exponent[0] *= starts[index]
            d_exponent[1:] *= states[:-1]
            torch.sum(torch.mul(d_exponent, a, out=d_states), -2, out=d_delta[span])
            d_a += d_exponent.mul_(delta[span].unsqueeze(-2)).sum((0, 1))
        return d_u, d_delta, d_a, d_b, d_c


class _Chunks:
    """Runs the recurrence a span of steps at a time, in two buffers that every span reuses."""

    def __init__(self, u: Tensor, delta: Tensor, a: Tensor, b: Tensor) -> None:
        self._u, self._delta, self._b = u.unsqueeze(-2), delta.unsqueeze(-2), b.unsqueeze(-1)
        self._a_in_base_2 = a / math.log(2)  # exp2 is faster than exp
        self.state_shape = torch.Size((u.shape[1], *a.shape))
        values = CHUNK_VALUES.get(u.device.type, CHUNK_VALUES["cuda"])
        steps = min(len(u), max(FEWEST_CHUNK_STEPS, values // self.state_shape.numel()))
        self.spans = [slice(start, start + steps) for start in range(0, len(u), steps)]
        self.decay, self.states = u.new_empty(2, steps, *self.state_shape)
        # Made once, as making a view costs as much as a small step.
        self.decay_steps, self._state_steps = self.decay.unbind(), self.states.unbind()

    def run(self, span: slice, before: Tensor) -> tuple[Tensor, Tensor]:
        """The decay and the state at each step of the span."""
        steps = len(self._u[span])
        decay = torch.mul(self._delta[span], self._a_in_base_2, out=self.decay[:steps]).exp2_()
        states = torch.mul(self._b[span], self._u[span], out=self.states[:steps])
        for state, kept in zip(self._state_steps[:steps], self.decay_steps, strict=False):
            before = state.addcmul_(kept, before)
        return decay, states
