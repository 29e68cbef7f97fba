"""The splitter."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numerical import build_design, seeded, seeds

from cfs_sc._evaluation.splitting import assign_folds


@seeded
@given(seeds, st.integers(1, 9), st.integers(1, 9))
def test_a_holdout_takes_whole_donors_from_each_group_but_never_its_only_one(seed, target_count, background_count):
    donor = np.repeat(np.arange(target_count + background_count), 5)
    design = build_design(donor < target_count, donor)
    fold = assign_folds(design, donor, 3, np.random.default_rng(seed)).reshape(-1, 5)
    assert (fold == fold[:, :1]).all()
    for group in np.split(fold[:, 0], [target_count]):
        assert (group == 0).sum() == (np.ceil(len(group) / 3) if len(group) > 1 else 0)
