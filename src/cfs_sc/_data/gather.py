"""Put the sample together: the rows that the pass kept, and the few that must be fetched after it."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays.sparse import build_indptr
from .blocks import Rows, map_blocks
from .rare import Search
from .scan import ScanSummary


def gather(matrix: Any, summary: ScanSummary, is_random: np.ndarray, search: Search | None) -> Rows:
    """Return the rows that are `is_random` or that the search takes. Empties ``summary.sample``, to free its memory."""
    missing = is_random.copy() if search is None else is_random | search.candidates(summary.sightings)
    for part in summary.sample:
        missing[part.positions] = False
    if missing.any():
        summary.sample.append(map_blocks(matrix, partial(_fetch, missing), Rows.join, np.flatnonzero(missing)))
    cells = []
    for positions, values in summary.sample:
        keep = is_random[positions]
        if search is not None and not keep.all():
            keep |= search.takes(values, positions)
        entries = map(slice, values.indptr[:-1][keep], values.indptr[1:][keep], strict=True)
        cells += [
            (row, values.data[span], values.indices[span]) for row, span in zip(positions[keep], entries, strict=True)
        ]
    summary.sample.clear()

    # Sorting views of single rows needs one copy of the sample. Stacking the parts and then sorting needs two.
    rows, data, indices = zip(*sorted(cells, key=itemgetter(0)), strict=True)
    arrays = np.concatenate(data), np.concatenate(indices), build_indptr(list(map(len, data)))
    sample = sp.csr_array(arrays, (len(rows), matrix.shape[1]))
    if not sample.data.all():
        sample.eliminate_zeros()
    return Rows(np.array(rows), sample)


def _fetch(keep: np.ndarray, block: sp.csr_array, rows: np.ndarray) -> Rows:
    return Rows(rows, block).take(keep[rows])
