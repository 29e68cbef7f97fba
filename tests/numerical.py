"""Settings and designs that the numerical tests share."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from cfs_sc._config import ModelConfig
from cfs_sc._request.design import Design

CONFIG = ModelConfig()
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
seeds = st.integers(0, 10_000)


def build_design(condition, donor=None, batch=None):
    condition = np.asarray(condition, int)
    return Design(np.arange(len(condition)), condition, np.zeros_like(condition) if batch is None else batch, donor)
