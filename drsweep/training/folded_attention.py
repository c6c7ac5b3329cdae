"""Training the CCT's attention on a CPU with half the products.

Each head is as wide as the model. So its query and key matrices multiply into one of the same size, and so do
its value and output matrices. The tokens themselves then serve as every head's keys and values.
"""

from torch import Tensor, nn

from drsweep.models.cct import WIDTH, SelfAttention
from drsweep.training.dense import fastest_linear

_FEWEST_ROWS = 512  # below this, multiplying the weights costs what is gained
_MOST_TOKENS = 256  # the scores of all pairs are held at once


class FoldedAttention(SelfAttention):
    def forward(self, tokens_NTC: Tensor) -> Tensor:
        photos, tokens, _ = tokens_NTC.shape
        if not self.training or photos * tokens < _FEWEST_ROWS or not 1 < tokens <= _MOST_TOKENS:
            return super().forward(tokens_NTC)
        query, key, value = self.project.weight.view(3, -1, WIDTH, WIDTH)
        # The keys' bias adds the same to all of a query's scores, which the softmax ignores.
        query_bias, _, value_bias = self.project.bias.view(3, -1, 1, WIDTH)
        key, merge = key * WIDTH**-0.5, self.merge.weight
        queries = fastest_linear(tokens_NTC, (key.mT @ query).flatten(0, 1), (query_bias @ key).flatten())
        attended = (queries.view(photos, -1, WIDTH) @ tokens_NTC.mT).softmax(2) @ tokens_NTC
        output = (merge.unflatten(1, (-1, WIDTH)).transpose(0, 1) @ value).transpose(0, 1).flatten(1)
        bias = self.merge.bias + merge @ value_bias.flatten()
        return fastest_linear(attended.view(photos, tokens, -1), output, bias)


def fold_attention(network: nn.Module) -> None:
    """The weights and their names stay as they are. The numbers change by rounding alone."""
    for layer in network.modules():
        if type(layer) is SelfAttention:
            layer.__class__ = FoldedAttention
