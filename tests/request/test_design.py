"""The weights of cells."""

import numpy as np
import pytest
from hypothesis import given
from numerical import seeded, seeds

from cfs_sc._request.design import Design


@seeded
@given(seeds)
def test_weights_give_both_groups_one_mix_of_batches(seed):
    rng = np.random.default_rng(seed)
    batch = rng.integers(3, size=900)
    design = Design(
        np.arange(900), rng.random(900) < np.array([0.2, 0.5, 0.8])[batch], batch, rng.integers(4, size=900)
    )
    target, background = (np.bincount(batch, design.weights * cells) for cells in (design.is_target, ~design.is_target))
    np.testing.assert_allclose(target, background)
    assert target.sum() == pytest.approx(1)


def test_donors_weigh_equally_whatever_their_size():
    donor = np.repeat(np.arange(4), [30, 300, 50, 1000])
    design = Design(np.arange(len(donor)), donor >= 2, np.zeros_like(donor), donor)
    np.testing.assert_allclose(np.bincount(donor, design.weights), 0.5)
