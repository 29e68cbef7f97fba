"""An ablation is a configuration."""

import numpy as np
import pytest

import cfs_sc as cfs
from cfs_sc._config import ModelConfig, use_config

pytestmark = pytest.mark.filterwarnings("ignore::cfs_sc.NoContrastWarning")


@pytest.mark.parametrize(
    "changes",
    [
        {"match_depth": False},
        {"compare_within_states": False},
        {"use_programs": False},
        {"use_rare_components": False},
        {"require_evidence": False},
    ],
)
def test_an_ablation_changes_the_result_only_inside_its_context(small, changes):
    def select():
        table = cfs.tl.select_genes(small, "background", training=cfs.Training(steps=0), n_genes=60, inplace=False)
        return table[["cfs_rank", "cfs_score"]].to_numpy()

    expected = select()
    with use_config(ModelConfig(**changes)):
        assert not np.array_equal(select(), expected, equal_nan=True)
    np.testing.assert_array_equal(select(), expected)
