"""A sparse matrix that stays on the device, and becomes dense there a minibatch at a time."""

import numpy as np
import scipy.sparse as sp
import torch

from .device import copy_to_device


class SparseRows:
    """The rows of a CSR matrix, and the probability with which each is drawn."""

    def __init__(self, matrix: sp.csr_array, weights: np.ndarray, device: torch.device) -> None:
        row_lengths = np.diff(matrix.indptr)
        self.column_count, self.positions = matrix.shape[1], torch.arange(int(row_lengths.max()), device=device)
        self.starts, self.lengths = copy_to_device(matrix.indptr[:-1], device), copy_to_device(row_lengths, device)
        # The padding lets every row be read at the length of the longest.
        self.indices, self.data = (
            copy_to_device(np.pad(array, (0, len(self.positions))), device) for array in (matrix.indices, matrix.data)
        )
        self.cumulative_weights = copy_to_device(np.cumsum(weights / weights.sum())[:-1], device)

    def sample_rows(self, count: int, generator: torch.Generator) -> torch.Tensor:
        """Draw row indices with replacement."""
        draws = self.data.new_empty(count).uniform_(generator=generator)
        return torch.searchsorted(self.cumulative_weights, draws, right=True)

    def densify_rows(self, rows: torch.Tensor) -> torch.Tensor:
        """Return `rows` as a dense batch. No shape depends on the data, so the host never waits for the device."""
        entries = self.starts[rows, None] + self.positions
        values = self.data.take(entries) * (self.positions < self.lengths[rows, None])
        return values.new_zeros((len(rows), self.column_count)).scatter_add_(1, self.indices.take(entries), values)
