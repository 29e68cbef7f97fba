"""The fair sample: how many cells it holds, and in which order they are drawn."""

from typing import NamedTuple

import numpy as np

from .._request.design import Design
from .._settings import MAX_CELLS, Options

# The measured peak of a fit for each value: its index, its raw, matched and logged forms, and their temporaries.
BYTES_PER_COUNT, BYTES_PER_VALUE = 30, 20
FREE_BYTES = 200_000_000
LEAST_CELLS = 1000
NEVER = np.iinfo(np.int32).max


class Budget(NamedTuple):
    """The most cells, and the most values other than zero, that a fair sample may hold."""

    most_cells: int
    most_values: float

    @classmethod
    def of(cls, options: Options, n_cells: int, n_genes: int) -> Budget:
        """Allow about the memory of a dense array of the cells. That limits only cells with few zeros."""
        if options.max_cells > MAX_CELLS:
            return cls(options.max_cells, np.inf)
        room = 4 * min(n_cells, MAX_CELLS) * n_genes + FREE_BYTES
        return cls(options.max_cells, room / (BYTES_PER_COUNT if options.normalize else BYTES_PER_VALUE))

    def cells(self, n_values: np.ndarray) -> int:
        """Return the size of a sample of cells that have these numbers of values."""
        typical = max(n_values.sum() / max(np.count_nonzero(n_values), 1), 1)
        return int(min(self.most_cells, max(self.most_values / typical, LEAST_CELLS)))


def fair_turns(design: Design, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Give each row its turn. The groups alternate, and within them every sample, batch and cell type."""
    stratum = design.encode_units(design.cell_type)
    shuffled = rng.permutation(len(design))
    order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    sizes = np.bincount(stratum)
    turn = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    order = order[np.argsort(turn, kind="stable")]
    in_target = design.is_target[order]
    turn = np.where(in_target, np.cumsum(in_target), np.cumsum(~in_target))
    turns = np.full(n_rows, NEVER, np.int32)
    turns[design.rows[order[np.argsort(turn, kind="stable")]]] = np.arange(len(design))
    return turns
