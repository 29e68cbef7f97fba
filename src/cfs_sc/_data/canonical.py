"""The one form of a block that the kernels read: float32 CSR with sorted, distinct 32-bit indices."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._arrays.sparse import wrap_csr

# No tool writes this many entries in a row for one gene of one cell.
BLANK_RUN = 32


def canonical(block: Any) -> sp.csr_array:
    """Convert a block, sharing the arrays that need no change, or refuse one that is damaged."""
    if not sp.issparse(block):
        data, indices, indptr = _compress(np.ascontiguousarray(block, np.float32))
        return wrap_csr(data, indices, indptr, block.shape)
    block = block.tocsr()
    indptr, n_stored = block.indptr, min(len(block.data), len(block.indices))
    if len(indptr) != block.shape[0] + 1 or indptr[-1] > n_stored or (np.diff(indptr) < 0).any():
        raise ValueError("The sparse matrix does not hold the values that its index lists. It is damaged.")
    indices, indptr = (np.ascontiguousarray(array, np.int32) for array in (block.indices, indptr))
    result = wrap_csr(np.ascontiguousarray(block.data, np.float32), indices, indptr, block.shape)
    if not _ascends(indices, indptr):
        if _has_blank_run(indices, indptr):
            raise ValueError("Part of the sparse matrix is blank. It is damaged.")
        result = result.copy()
        result.sum_duplicates()
    if _has_missing_values(result.data, result.indptr):
        raise ValueError("A stretch of the sparse matrix's values is blank. It is damaged: a chunk may be missing.")
    return result


@kernel
def _ascends(indices: np.ndarray, indptr: np.ndarray) -> bool:
    """Check that each row's genes are sorted and distinct. Unlike scipy's check, it compares many at a time."""
    for row in range(len(indptr) - 1):
        genes, falls = indices[indptr[row] : indptr[row + 1]], False
        later = genes[1:]
        for i in range(len(later)):
            falls |= later[i] <= genes[i]
        if falls:
            return False
    return True


@kernel
def _has_missing_values(data: np.ndarray, indptr: np.ndarray) -> bool:
    """Find what a missing chunk leaves: stored zeros that start or stop inside a row, and go on for a whole one."""
    last = len(indptr) - 2
    for row in range(last + 1):
        values = data[indptr[row] : indptr[row + 1]]
        if len(values) == 0 or (values[0] == 0) == (values[-1] == 0):
            continue
        step, n_blank = 1 if values[-1] == 0 else -1, len(values) - np.count_nonzero(values)
        if n_blank < 4 or values[::-step][:n_blank].any():
            continue
        if 0 <= row + step <= last:
            beyond = data[indptr[row + step] : indptr[row + step + 1]]
            if len(beyond) >= BLANK_RUN and not beyond.any():
                return True
        elif last and n_blank >= BLANK_RUN and data[indptr[row - step] : indptr[row - step + 1]].all():
            return True
    return False


@kernel
def _compress(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Every value is written and only the nonzero ones are kept, which avoids a branch and needs one spare place.
    size = np.count_nonzero(dense)
    data, indices = np.empty(size + 1, np.float32), np.empty(size + 1, np.int32)
    indptr, end = np.zeros(len(dense) + 1, np.int32), 0
    for row in range(len(dense)):
        for gene in range(dense.shape[1]):
            data[end], indices[end] = dense[row, gene], gene
            end += dense[row, gene] != 0
        indptr[row + 1] = end
    return data[:size], indices[:size], indptr


@kernel
def _has_blank_run(indices: np.ndarray, indptr: np.ndarray) -> bool:
    """Find what HDF5 and zarr return, without an error, for a part of a file that is missing: zeros."""
    for row in range(len(indptr) - 1):
        end = indptr[row + 1]
        if end - indptr[row] >= BLANK_RUN and not indices[end - BLANK_RUN : end].any():
            return True
    return False
