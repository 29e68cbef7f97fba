"""Run a function over the row blocks of a matrix in memory, on disk or in Dask."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from anndata.abc import CSCDataset, CSRDataset

from .._arrays.sparse import wrap_csr
from .._messages import progress
from .canonical import canonical
from .inflate import inflating

Spans = list[tuple[int, int]]  # runs of rows: the first, and the one after the last

# Large enough to read at the disk's speed, and small enough to stay in the CPU's cache.
SPARSE_BLOCK_ROWS = 1024
DENSE_BLOCK_VALUES = 2_000_000
# A dense block grows up to this size to match its file's chunks, which would otherwise be decoded many times.
MOST_DENSE_VALUES = 32_000_000
# Rows that are nearer than this are read together.
LEAST_GAP = 16
MAX_THREADS = 8
MERGE_WIDTH = 16
MAX_TILE_ROWS = 50_000
# What h5py, zarr's codecs and scipy raise on a broken file.
READ_ERRORS = (OSError, EOFError, IndexError, RuntimeError, ValueError)
SAVE_ROWS = "Load it into memory, or save it once by rows: adata.X = adata.X.tocsr(), then write the file again."


class BlockTask[T](Protocol):
    """Work on one block, given the positions of its rows in the matrix."""

    def __call__(self, block: sp.csr_array, rows: np.ndarray, /) -> T:
        """Summarise the block without changing it."""


class Rows(NamedTuple):
    """Some rows of a matrix: their positions and their values."""

    positions: np.ndarray
    values: sp.csr_array

    def take(self, keep: np.ndarray) -> Rows:
        """Copy the marked rows."""
        return Rows(self.positions[keep], self.values[keep])

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        """Stack several sets of rows."""
        if len(parts) == 1:
            return parts[0]
        positions, values = zip(*parts, strict=True)
        return cls(np.concatenate(positions), sp.vstack(values, format="csr"))


def is_dask(matrix: object) -> bool:
    """Recognise a Dask array without importing Dask."""
    return hasattr(matrix, "__dask_graph__")


def as_row_major(matrix: Any) -> Any:
    """Return the matrix in a form that is cheap to read by rows, or refuse it."""
    if isinstance(matrix, CSCDataset):
        raise ValueError(f"The matrix is stored on disk by columns (CSC), so its cells cannot be streamed. {SAVE_ROWS}")
    if is_dask(matrix) and not _has_row_blocks(matrix):
        raise ValueError(
            "The Dask array is cut by columns, so its cells cannot be streamed. Use X.rechunk((10_000, -1)). "
            f"If it comes from a file that stores columns (CSC), that would read the whole file. {SAVE_ROWS}"
        )
    if np.dtype(matrix.dtype).kind not in "biuf":
        raise ValueError(f"The matrix holds values of type {matrix.dtype}. Convert it to integers or floats.")
    if isinstance(matrix, CSRDataset):
        check_chunks(matrix)
    return matrix.tocsr() if sp.issparse(matrix) else matrix


def check_chunks(matrix: CSRDataset | CSCDataset) -> None:
    """Refuse a sparse zarr store that lacks a chunk of its values, which zarr would read as zeros."""
    values: Any = matrix.group["data"]
    if hasattr(values, "nchunks") and values.size and values.nchunks_initialized < values.nchunks:
        raise OSError("The zarr store lacks a chunk of the matrix's values. It is damaged: copy or write it again.")


def _has_row_blocks(matrix: Any) -> bool:
    """Accept blocks that hold every gene, and the short tiles that anndata cuts a dense matrix into."""
    if matrix.numblocks[1] == 1 and getattr(matrix._meta, "format", None) != "csc":
        return True
    whole_columns = sp.issparse(matrix._meta) and matrix.numblocks[0] == 1
    return not whole_columns and max(matrix.chunks[0]) <= MAX_TILE_ROWS


def map_blocks[T](
    matrix: Any, task: BlockTask[T], merge: Callable[[Sequence[T]], T], rows: np.ndarray | None = None
) -> T:
    """Apply `task` to every block, or to short ones that cover `rows`, and merge the results in row order."""
    try:
        return (_map_dask if is_dask(matrix) else _map_threads)(matrix, task, merge, rows)
    except READ_ERRORS as error:
        if sp.issparse(matrix) or isinstance(matrix, np.ndarray):
            raise
        raise OSError(
            f"The matrix could not be read ({type(error).__name__}: {error}). "
            "If its file is cut off or damaged, copy or write it again."
        ) from error


def _map_threads[T](matrix: Any, task: BlockTask[T], merge: Callable[[Sequence[T]], T], rows: np.ndarray | None) -> T:
    read, block_rows, chunk_rows = _row_reader(matrix)
    blocks = _blocks(np.arange(matrix.shape[0]) if rows is None else rows, block_rows, max(chunk_rows, LEAST_GAP))

    def run(spans: Spans) -> T:
        return task(canonical(read(spans)), np.concatenate([np.arange(*span) for span in spans]))

    # The kernels, the file libraries and the decoder release the GIL.
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_THREADS))
    try:
        results = pool.map(run, blocks)
        merged = map(merge, _in_groups(progress(results, "Reading cells", len(blocks))))
        return merge([merge(parts) for parts in _in_groups(merged)])
    finally:
        pool.shutdown(cancel_futures=True)


def _blocks(rows: np.ndarray, size: int, gap: int) -> list[Spans]:
    """Cover `rows` with runs that bridge each small `gap`, and deal the runs into blocks of about `size` rows."""
    cuts = np.flatnonzero((np.diff(rows) > gap) | (np.diff(rows // size) > 0))
    starts, stops = rows[np.append(0, cuts + 1)], rows[np.append(cuts, -1)] + 1
    # A short run costs about as much as the chunk that it lies in.
    costs = np.maximum(stops - starts, min(gap, size))
    firsts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // size, prepend=-1))
    spans = list(zip(starts.tolist(), stops.tolist(), strict=True))
    return [spans[first:last] for first, last in pairwise([*firsts, len(spans)])]


def _row_reader(matrix: Any) -> tuple[Callable[[Spans], Any], int, int]:
    """Return what reads runs of rows, the rows in a block, and those in a chunk of the file."""
    if isinstance(matrix, CSRDataset):
        data, indices, indptr = (inflating(matrix.group[name]) for name in ("data", "indices", "indptr"))
        indptr = indptr[:].astype(np.int64)
        if len(indptr) != matrix.shape[0] + 1:
            raise ValueError("The sparse matrix's index does not match its number of rows. It is damaged.")
    elif sp.issparse(matrix):
        data, indices, indptr = matrix.data, matrix.indices, matrix.indptr
    else:
        dense, height, width = inflating(matrix), _chunk_length(matrix), matrix.shape[1]
        size = min(max(DENSE_BLOCK_VALUES // width // height, 1) * height, max(MOST_DENSE_VALUES // width, 1))
        return partial(_joined, dense), size, height

    def read(spans: Spans) -> sp.csr_array:
        entries = [(indptr[start], indptr[stop]) for start, stop in spans]
        bounds = np.cumsum(np.concatenate([[0], *(np.diff(indptr[start : stop + 1]) for start, stop in spans)]))
        return wrap_csr(_joined(data, entries), _joined(indices, entries), bounds, (len(bounds) - 1, matrix.shape[1]))

    return read, SPARSE_BLOCK_ROWS, _chunk_length(data) * matrix.shape[0] // max(data.shape[0], 1)


def _joined(array: Any, spans: Spans) -> np.ndarray:
    parts = [array[start:stop] for start, stop in spans]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _chunk_length(array: Any) -> int:
    return (getattr(array, "chunks", None) or [1])[0]


def _map_dask[T](matrix: Any, task: BlockTask[T], merge: Callable[[Sequence[T]], T], rows: np.ndarray | None) -> T:
    from dask import delayed

    # As a node of its own, the task and its per-row arrays reach each worker once, not once for every block.
    shared_task = delayed(task, traverse=False)
    starts = np.cumsum([0, *matrix.chunks[0][:-1]]).tolist()
    blocks = matrix.to_delayed().tolist()
    wanted = range(len(starts)) if rows is None else np.unique(np.searchsorted(starts, rows, "right") - 1).tolist()
    parts = [delayed(_run_on_pieces)(shared_task, blocks[i], starts[i]) for i in wanted]
    while len(parts) > 1:
        parts = [delayed(merge)(group) for group in _in_groups(parts)]
    return parts[0].compute()


def _in_groups[T](results: Iterable[T]) -> Iterator[list[T]]:
    """Hand over a few results at a time, so that the summaries of all blocks are never held at once."""
    results = iter(results)
    while group := list(islice(results, MERGE_WIDTH)):
        yield group


def _run_on_pieces[T](task: BlockTask[T], pieces: Sequence[Any], start: int) -> T:
    block = pieces[0] if len(pieces) == 1 else sp.hstack([canonical(piece) for piece in pieces], format="csr")
    return task(canonical(block), np.arange(start, start + block.shape[0]))
