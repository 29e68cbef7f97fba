"""Take the genes with the highest scores."""

from collections.abc import Iterable
from itertools import zip_longest

import numpy as np


def rank_genes(scores: np.ndarray, eligible: np.ndarray, count: int | None) -> np.ndarray:
    """Return up to `count` eligible columns, best first. Ties go to the earlier one, and missing scores come last."""
    columns = np.flatnonzero(eligible)
    costs = -scores[columns]
    if count is not None and count < len(columns):
        is_top = ~(costs > np.partition(costs, count)[count])
        columns, costs = columns[is_top], costs[is_top]
    return columns[np.argsort(costs, kind="stable")[:count]]


def interleave_rankings(rankings: Iterable[np.ndarray], count: int | None = None) -> np.ndarray:
    """Merge rankings round-robin, without duplicates."""
    merged: dict[int | None, None] = {None: None}
    for tier in zip_longest(*rankings):
        merged |= dict.fromkeys(tier)
        if count is not None and len(merged) > count:
            break
    return np.array(list(merged)[1:][:count], np.int64)
