"""Read, check and sample the cells of a contrast."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import find_first_indices
from .._arrays.moments import compute_moments
from .._arrays.sparse import replace_data, take_columns
from .._messages import log_info, log_warning
from .._preprocessing.count_recovery import exclude_unshared_genes, recover_counts
from .._preprocessing.depth import TARGET_SUM, compute_depths, log_normalize
from .._request.design import Design
from .._request.request import Request, Source
from .._settings import Options
from .._stats.pseudobulk import Pseudobulk
from .._wording import arg
from .blocks import as_row_major
from .gather import gather
from .rare import plan_search
from .sampling import Budget, fair_turns
from .scan import FAULTS, ScanSummary, scan_matrix
from .tally import plan_units


@dataclass(frozen=True)
class CellSample:
    """The sample that a model is fitted on."""

    matrix: sp.csr_array
    is_counts: bool  # otherwise the values are used as they came
    signal: np.ndarray
    is_hemoglobin: np.ndarray
    rows: np.ndarray  # per cell: its row in the source
    design: Design  # its rows are those of `matrix`
    is_random: np.ndarray  # per cell: it was drawn at random, and not for a rare marker
    notes: dict[str, Any]  # stored as the result's `preprocessing`
    sampling_weights: np.ndarray  # per cell: how many of the study's cells. 0 outside the random sample
    full_pseudobulk: Pseudobulk | None  # the sums of all of the study's cells, where they were taken

    def normalize(self, genes: np.ndarray | None = None, rows: np.ndarray | None = None) -> sp.csr_array:
        """Return the values as users know them: log1p of counts per 10,000, without depth matching."""
        matrix = self.matrix if rows is None else self.matrix[rows]
        values = matrix if genes is None else take_columns(matrix, genes)
        return log_normalize(values, compute_depths(matrix, self.signal), TARGET_SUM) if self.is_counts else values

    def compute_group_means(self, values: sp.csr_array) -> np.ndarray:
        """Average over the random sample's background, then its target."""
        return compute_moments(values, self.design.is_target[self.is_random], rows=np.flatnonzero(self.is_random)).mean

    def compute_detection_rates(self, genes: np.ndarray | None = None) -> np.ndarray:
        """Return the fraction of each group's cells in which each gene is detected."""
        matrix = self.matrix if genes is None else take_columns(self.matrix, genes)
        return self.compute_group_means(replace_data(matrix, (matrix.data != 0).astype(np.float32)))


_sample_cache: ContextVar[dict[tuple[int, int], CellSample] | None] = ContextVar("sample_cache", default=None)


def load_cells(request: Request, *, sum_all: bool = False) -> CellSample:
    """Pass over the matrix, and return a sample that fits in memory. `sum_all` also takes pseudobulks of all cells."""
    if (cache := _sample_cache.get()) is None:
        return _read_counts(request, sum_all=sum_all)
    key = request.options.max_cells, request.options.seed
    if key not in cache:
        cache[key] = _read_counts(request, sum_all=sum_all)
    return cache[key] if sum_all else replace(cache[key], full_pseudobulk=None)


@contextmanager
def cache_samples() -> Iterator[None]:
    """Reuse a selection's sample in this context. The caller guarantees that the object does not change."""
    token = _sample_cache.set({})
    try:
        yield
    finally:
        _sample_cache.reset(token)


def _read_counts(request: Request, *, sum_all: bool) -> CellSample:
    source, options = request.source, request.options
    cells = _read_sample(source, request.design, options, sum_all=sum_all and bool(options.normalize))
    if not options.normalize:
        return cells
    input_format = recover_counts(cells.matrix, cells.design, request)
    signal = source.signal & ~exclude_unshared_genes(cells.matrix, cells.design, source)
    notes = cells.notes | {"input": input_format}
    full_pseudobulk = cells.full_pseudobulk if input_format == "counts" else None
    return replace(cells, is_counts=True, signal=signal, notes=notes, full_pseudobulk=full_pseudobulk)


def _read_sample(source: Source, requested: Design, options: Options, *, sum_all: bool) -> CellSample:
    """Return the sampled cells as they are stored."""
    matrix = as_row_major(source.matrix)
    (n_rows, n_genes), expected = matrix.shape, requested.keep_shared_batches()
    units = plan_units(requested, n_genes) if sum_all and len(requested) > options.max_cells else None
    # The sample is taken in passing, as if no cell were empty.
    rng, budget = np.random.default_rng([options.seed, 0]), Budget.of(options, len(expected), n_genes)
    sampling_order = fair_turns(expected, n_rows, rng)
    summary = scan_matrix(matrix, requested, source.signal, sampling_order, budget, None if units is None else units[0])
    _check_invalid_values(summary.faults, source, allow_negative=not options.normalize)
    design = _keep_usable_cells(requested, summary.n_values > 0)
    notes: dict[str, Any] = {"n_target": int(design.is_target.sum()), "n_background": int((~design.is_target).sum())}

    if len(design) < len(expected):
        rng, budget = np.random.default_rng([options.seed, 0]), Budget.of(options, len(design), n_genes)
        sampling_order = fair_turns(design, n_rows, rng)
    size = budget.cells(summary.n_values[np.searchsorted(requested.rows, design.rows)])
    search = plan_search(design, summary.strong * source.signal, n_rows, size, rng) if size < len(design) else None
    rows, counts = gather(matrix, summary, sampling_order < size, search)
    sample = design.take(np.searchsorted(design.rows, rows))
    if not sample.is_comparable.all():
        sample, counts = sample.take(sample.is_comparable), counts[sample.is_comparable]
        sample.check_sizes(" in sampled batches that hold both groups")
    is_random = sampling_order[sample.rows] < size
    notes |= {"n_fitted": len(sample), "n_rare": int((~is_random).sum()), "input": "used as given"}
    if len(sample) < len(design):
        log_info(f"Fitting on {len(sample):,} of {len(design):,} cells, {notes['n_rare']:,} of them for rare markers.")
    stratum = design.encode_units(design.cell_type)
    sampled_stratum = stratum[np.searchsorted(design.rows, sample.rows)]
    sampled_counts = np.maximum(np.bincount(sampled_stratum, is_random), 1)[sampled_stratum]
    sampling_weights = is_random * np.bincount(stratum)[sampled_stratum] / sampled_counts
    full_pseudobulk = None if units is None else _build_full_pseudobulk(requested, design, summary, *units)
    return CellSample(
        counts,
        False,
        source.signal,
        source.is_hemoglobin,
        sample.rows,
        sample.reset_rows(),
        is_random,
        notes,
        sampling_weights,
        full_pseudobulk,
    )


def _build_full_pseudobulk(
    requested: Design, usable: Design, summary: ScanSummary, unit: np.ndarray, state: np.ndarray
) -> Pseudobulk:
    assert summary.tally is not None
    first, sizes = find_first_indices(unit), np.bincount(unit, np.isin(requested.rows, usable.rows))
    return Pseudobulk(requested.take(first), state[first], sizes, sizes, summary.tally.sums).take(sizes > 0)


def _check_invalid_values(faults: np.ndarray, source: Source, *, allow_negative: bool) -> None:
    for kind, (count, row, column) in zip(FAULTS, faults, strict=True):
        if not count or (kind == "negative" and allow_negative):
            continue
        fix = (
            f"It looks scaled. Name the counts with {arg('layer', ...)}, use {arg('raw')}, "
            f"or pass {arg('normalize', False)} to use the values as they are."
            if kind == "negative"
            else "Fill them in, or remove those cells or genes."
        )
        raise ValueError(
            f"The matrix holds {count} {kind} value{'s' * int(count > 1)}, the first in cell "
            f"'{source.cell_names[row]}' and gene '{source.gene_names[column]}'. {fix}"
        )


def _keep_usable_cells(design: Design, is_nonempty: np.ndarray) -> Design:
    if not is_nonempty.all():
        log_info(f"Left out {(~is_nonempty).sum():,} empty cells.")
        design = design.take(is_nonempty)
        design.check_sizes(" that are not empty")
    if not design.is_comparable.all():
        log_warning(f"Left out {(~design.is_comparable).sum():,} cells in batches that hold only one of the groups.")
        design = design.keep_shared_batches()
        design.check_sizes(" in batches that hold both groups")
    return design
