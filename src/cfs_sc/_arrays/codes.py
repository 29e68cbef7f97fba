"""Integer codes of groups."""

import numpy as np


def combine_codes(*columns: np.ndarray) -> np.ndarray:
    """Give each combination of values that occurs a code from 0."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes = codes * (int(column.max(initial=0)) + 1) + column
    if codes.min(initial=0) < 0 or codes.max(initial=0) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    # Small codes need no sorting.
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def find_first_indices(codes: np.ndarray) -> np.ndarray:
    """Return the index at which each code first occurs."""
    return np.unique(codes, return_index=True)[1]
