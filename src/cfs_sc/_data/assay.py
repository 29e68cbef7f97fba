"""Read some genes of every cell of an assay."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays.sparse import take_columns
from .._preprocessing.encoding import MAX_LOG_VALUE
from .blocks import Rows, as_row_major, map_blocks


def read_assay_values(matrix: Any, columns: np.ndarray, *, is_counts: bool) -> sp.csr_array:
    """Return `columns` of `matrix`, or raise a ValueError if a model could not read their values."""
    values = map_blocks(as_row_major(matrix), partial(_take_block_columns, columns), Rows.join).values
    if not np.isfinite(values.data).all():
        raise ValueError("The assay holds NaN or infinite values. Fill them in, or remove those cells.")
    if not values.nnz:
        raise ValueError("The assay is zero in every gene of the model. Name its counts with layer=.")
    if is_counts and (values.data.min() < 0 or (values.data.max() <= MAX_LOG_VALUE and (values.data % 1).any())):
        raise ValueError(
            "The model reads raw counts, and the assay's values look logged or scaled. Name the counts with layer=, "
            "or pass assay.raw.to_adata()."
        )
    return values


def _take_block_columns(columns: np.ndarray, block: sp.csr_array, rows: np.ndarray) -> Rows:
    return Rows(rows, take_columns(block, columns))
