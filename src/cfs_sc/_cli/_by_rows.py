"""Rewrite a matrix that is stored by columns, so that its cells can be streamed. Memory does not grow with it."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from tempfile import TemporaryFile

import h5py
import numpy as np
import scipy.sparse as sp
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import sparse_dataset, write_elem

from .._messages import progress

VALUES_AT_ONCE = 15_000_000


def by_rows(matrix: CSCDataset, stack: ExitStack) -> sp.csr_array | CSRDataset:
    """Return the matrix as CSR: a large one in a nameless temporary file, which lasts as long as `stack`."""
    starts = np.asarray(matrix.group["indptr"])
    if starts[-1] <= 2 * VALUES_AT_ONCE:
        return matrix.to_memory().tocsr()
    result = _scratch_file(stack)
    with ExitStack() as meanwhile:
        scratch, stripes, row_starts = _scratch_file(meanwhile), [], np.zeros(matrix.shape[0] + 1, np.int64)
        for start, stop in progress(list(_spans(starts)), "Reading columns"):
            stripe = sp.csr_array(matrix[:, start:stop])
            row_starts += stripe.indptr
            write_elem(scratch, str(start), stripe)
            stripes.append(sparse_dataset(scratch[str(start)], should_cache_indptr=False))
        empty = sp.csr_array((0, matrix.shape[1]), dtype=matrix.dtype)
        write_elem(result, "X", empty, dataset_kwargs={"indptr_dtype": "int64", "chunks": (2**16,)})
        for start, stop in progress(list(_spans(row_starts)), "Writing rows"):
            sparse_dataset(result["X"]).append(sp.hstack([stripe[start:stop] for stripe in stripes], format="csr"))
    return sparse_dataset(result["X"])


def _scratch_file(stack: ExitStack) -> h5py.File:
    return stack.enter_context(h5py.File(stack.enter_context(TemporaryFile()), "w"))


def _spans(starts: np.ndarray) -> Iterator[tuple[int, int]]:
    """Cut rows or columns, whose values begin at `starts`, into runs of about equal weight."""
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], VALUES_AT_ONCE))
    return pairwise(np.union1d(cuts, len(starts) - 1).tolist())
