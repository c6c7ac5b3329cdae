import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drsweep.models import Task
from drsweep.models.cct import CCT
from drsweep.models.layers import ACTIVATIONS
from tests.training.toys import trainer

PUBLISHED = {
    (5, 2, 2): 541_638,
    (5, 3, 2): 707_142,
    (4, 1, 2): 300_678,
    (4, 1, 3): 317_190,
    (4, 1, 1): 284_166,
    (3, 1, 1): 225_478,
    (2, 1, 1): 183_558,
    (1, 1, 1): 158_406,
}


@pytest.mark.parametrize(("kernel", "blocks", "dense"), PUBLISHED)
def test_the_published_parameter_counts(kernel, blocks, dense):
    run = trainer(model={"name": "cct", "kernel": kernel, "blocks": blocks, "dense": dense})
    assert run.cost.parameters == PUBLISHED[kernel, blocks, dense]


def test_multiply_adds_match_a_count_by_hand():
    tokenizer = 16 * 16 * 64 * 27 + 8 * 8 * 128 * 576
    for_each_token = 128 * 768 + 2 * 16 * 256 + 256 * 128 + 128 * 128 + 128
    assert trainer(model="cct").cost.multiply_adds == tokenizer + 16 * for_each_token + 128 * 5


@given(
    side=st.sampled_from([4, 16, 24, 28, 32]),
    kernel=st.integers(1, 5),
    stride=st.integers(1, 4),
    pool_kernel=st.integers(1, 5),
    pooling=st.sampled_from(["max", "average"]),
)
def test_every_combination_of_the_studies_runs_and_has_a_position_for_each_token(side, **options):
    network = CCT(positional_embedding=True, **options).build(Task(outputs=5, image_size=side))
    assert network(torch.rand(1, 3, side, side)).isfinite().all()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_max_pooling_may_come_before_the_activation(name):
    assert (ACTIVATIONS[name]()(torch.linspace(-6, 6, 200)).diff() >= 0).all()
