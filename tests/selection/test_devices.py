"""Choosing a device, and keeping within its memory."""

import pytest
import torch

from cfs_sc._selection import layers
from cfs_sc._selection.device import resolve_device


@pytest.fixture
def old_card(monkeypatch):
    """A GPU that torch lists, and on which every kernel fails."""

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)


def test_a_card_that_cannot_run_is_passed_over(old_card, log):
    assert resolve_device("auto").type == "cpu"
    assert "WARNING: Using the CPU" in log.getvalue()
    assert "no kernel image" in log.getvalue()
    with pytest.raises(ValueError, match=r"no kernel image.*device='cpu'"):
        resolve_device("cuda")


def test_noise_for_each_cell_is_held_in_parts_and_gives_the_right_gradient(monkeypatch):
    sizes, uniform = [], layers.draw_uniform
    monkeypatch.setattr(layers, "MAX_NOISE_VALUES", 100)
    monkeypatch.setattr(layers, "draw_uniform", lambda shape, g: sizes.append(tuple(shape)) or uniform(shape, g))
    x = torch.rand(16, 10, generator=torch.Generator().manual_seed(0))

    def run(shift):
        logits = torch.zeros(3, 10)
        logits[1, 2] = shift
        gates = layers.ConcreteGates(logits, torch.Generator().manual_seed(1), noise_per_cell=True)
        return gates, gates(x, 1.0).sum()

    gates, total = run(0)
    total.backward()
    assert max(sizes) == (3, 3, 10)
    assert gates.logits.grad[1, 2].item() == pytest.approx((run(0.05)[1] - run(-0.05)[1]).item() / 0.1, abs=2e-3)
