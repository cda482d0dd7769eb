"""The CPU's dropout masks behave as independent draws do."""

import numpy as np
import pytest
import tiny
import torch

from tercet.model.kernels.attention import FastAttention
from tercet.model.kernels.dropout import FastDropout, keep_mask
from tercet.model.packed import Packed


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_masks_have_the_rate_everywhere_and_are_uncorrelated(rate):
    torch.manual_seed(0)
    masks = np.stack([keep_mask(torch.empty(50, 32), rate).numpy() for _ in range(2000)])
    assert masks.mean() == pytest.approx(1 - rate, abs=0.002)
    assert masks.mean(0).std() == pytest.approx(np.sqrt(rate * (1 - rate) / 2000), rel=0.1)
    for axis in range(3):  # from call to call, token to token, and feature to feature
        assert abs(np.corrcoef(masks.ravel(), np.roll(masks, 1, axis).ravel())[0, 1]) < 0.005


def test_what_is_kept_is_scaled_up_and_only_it_has_a_gradient():
    for apply in (FastDropout(0.2), lambda x: FastDropout(0.2)(x, torch.full_like(x, 3)) - 3):
        x = torch.ones(40, 32, requires_grad=True)
        found = apply(x)
        found.sum().backward()
        assert set(found.flatten().tolist()) == {0, 1.25}
        assert torch.equal(x.grad, found)


def test_attention_dropout_is_unbiased_and_its_gradient_is_right():
    _zeros, generator = np.zeros(16, np.int64), torch.Generator().manual_seed(0)
    batch = Packed.of(tiny.batch_of(np.array([0, 5, 16])), torch.device("cpu"))
    qkv, direction = torch.randn(2, 16, 3, 2, 4, generator=generator)
    weights = torch.randn(16, 8, generator=generator)

    def result(x, seed):
        torch.manual_seed(seed)
        return FastAttention(2, 0.25)(x.requires_grad_(), batch)

    mean = torch.stack([result(qkv, seed) for seed in range(400)]).mean(0)
    torch.testing.assert_close(mean, FastAttention(2)(qkv, batch), atol=0.15, rtol=0)
    assert not torch.allclose(mean, result(qkv, 0), atol=0.15)

    (result(qkv, 0) * weights).sum().backward()
    above, below = ((result(qkv.detach() + h * direction, 0) * weights).sum().item() for h in (0.01, -0.01))
    assert (qkv.grad * direction).sum().item() == pytest.approx((above - below) / 0.02, rel=5e-3)
