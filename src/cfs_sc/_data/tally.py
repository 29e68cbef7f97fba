"""Sum every cell of a study into pseudobulks, during the pass that checks the values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._request.design import Design

MOST_SUMS = 64_000_000
# Each block returns a row of sums for each unit that it holds. Past this, that costs more than reading the block.
MOST_SUMS_PER_CELL, FREE_SUMS, NOMINAL_BLOCK = 2500, 200_000_000, 1024


class Tally(NamedTuple):
    """The summed counts of some units."""

    units: np.ndarray
    sums: np.ndarray


def plan_units(design: Design, n_genes: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each cell's unit and state: its type where that is affordable, else -1. `None` if neither is."""
    for state in (design.cell_type, np.full(len(design), -1)):
        if state is not None:
            unit = design.encode_units(state)
            n_sums = n_genes * len(np.unique(design.rows // NOMINAL_BLOCK * (unit.max() + 1) + unit))
            if n_genes * (unit.max() + 1) <= MOST_SUMS and n_sums <= max(MOST_SUMS_PER_CELL * len(unit), FREE_SUMS):
                return unit, state
    return None


def tally(block: sp.csr_array, unit: np.ndarray) -> Tally:
    """Sum a block's rows by unit, skipping those of unit -1. Whole numbers add up alike in any order."""
    units = np.unique(unit[unit >= 0])
    sums = np.zeros((len(units), block.shape[1]), np.uint32)
    _add_rows(block.indptr, block.indices, block.data, np.where(unit < 0, -1, np.searchsorted(units, unit)), sums)
    return Tally(units, sums)


def merge_tallies(parts: Sequence[Tally]) -> Tally:
    """Add up the tallies of several blocks."""
    units = np.unique(np.concatenate([part.units for part in parts]))
    sums = np.zeros((len(units), parts[0].sums.shape[1]), np.uint32)
    for part in parts:
        for row, unit_sums in zip(np.searchsorted(units, part.units), part.sums, strict=True):
            sums[row] += unit_sums
    return Tally(units, sums)


@kernel
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, unit: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(unit)):
        if unit[row] >= 0:
            unit_sums = sums[unit[row]]
            for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                unit_sums[np.uint32(indices[i])] += np.uint32(np.int32(data[i]))
