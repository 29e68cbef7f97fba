"""Views and slices of a CSR array that avoid scipy's copies."""

import numpy as np
import scipy.sparse as sp

from .kernels import kernel


def wrap_csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Wrap the arrays as they are. scipy's constructor would check and copy them."""
    matrix = sp.csr_array(shape)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def replace_data(matrix: sp.csr_array, data: np.ndarray) -> sp.csr_array:
    """Return an array with other values that shares the indices of `matrix`."""
    return wrap_csr(data, matrix.indices, matrix.indptr, matrix.shape)


def build_indptr(row_lengths: np.ndarray | list[int]) -> np.ndarray:
    """Return row offsets, as int32 where they fit. With int64 offsets, `csr_array` would widen the indices too."""
    indptr = np.append(0, np.cumsum(row_lengths, dtype=np.int64))
    return indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr


def take_columns(matrix: sp.csr_array, genes: np.ndarray, rows: np.ndarray | None = None) -> sp.csr_array:
    """Take distinct columns, and any rows, in one pass and without stored zeros. scipy's indexing takes three."""
    rows = np.arange(matrix.shape[0]) if rows is None else rows.astype(np.int64)
    column_map = np.full(matrix.shape[1], -1, np.int32)
    column_map[genes] = np.arange(len(genes))
    data, indices, lengths = _copy_columns(matrix.indptr, matrix.indices, matrix.data, column_map, rows, len(genes))
    return sp.csr_array((data, indices, build_indptr(lengths)), (len(rows), len(genes)))


@kernel
def _copy_columns(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, column_map: np.ndarray, rows: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Every value is written and only the selected ones are kept, which avoids a branch and needs one extra element.
    size = min((indptr[rows + 1] - indptr[rows]).sum(), len(rows) * width) + 1
    new_data, new_indices = np.empty(size, data.dtype), np.empty(size, np.int32)
    lengths, end = np.zeros(len(rows), np.int64), np.uint64(0)
    for cell, row in enumerate(rows):
        start = end
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = column_map[np.uint32(indices[i])]
            new_data[end], new_indices[end] = data[i], column
            end += np.uint64((column >= 0) & (data[i] != 0))
        lengths[cell] = end - start
    return new_data[:end], new_indices[:end], lengths
