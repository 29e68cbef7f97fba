"""Detect how each cell's counts were normalized and logged, and invert that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._config import MIN_CELL_COUNT
from .._wording import arg
from .depth import compute_depths

CHUNK_ROWS = 256
PROBE_CELLS, PROBE_VALUES = 500, 48
MAX_LOG_VALUE = 25
LOG_BASES = (np.e, 2.0, 10.0)
INTEGER_TOLERANCE = 0.02
MIN_INTEGER_FRACTION = 0.8
# A wrong encoding makes one value in 25 an integer by chance.
MAX_CHANCE_FRACTION = 0.25
MAX_LOG_TOTAL_STD = 0.02
MAX_COUNT_DENSITY = 0.9


@dataclass(frozen=True)
class Encoding:
    """How stored values relate to counts."""

    name: str
    log_bases: tuple[float, ...] = ()
    has_unit: bool = False  # a cell's smallest value stands for one count
    is_integer: bool = False  # the counts were whole numbers
    is_lossy: bool = False  # the counts, and so the cell's depth, cannot be recovered

    def invert_logs(self, values: np.ndarray) -> np.ndarray:
        """Undo the logarithms."""
        values = values.astype(np.float64)
        for base in self.log_bases:
            values = np.expm1(np.minimum(values * np.log(base), 3 * MAX_LOG_VALUE))
        return values

    def decode_counts(self, matrix: sp.csr_array, signal: np.ndarray, cells: np.ndarray) -> None:
        """Turn the values of the marked cells back into counts, in place."""
        if not (self.log_bases or self.has_unit):
            return
        for rows, values, genes, lengths in _iterate_row_chunks(matrix):
            if not cells[rows].any():
                continue
            counts = self.invert_logs(values)
            tolerance: np.ndarray | float = INTEGER_TOLERANCE
            if self.has_unit:
                smallest = np.minimum.reduceat(np.where(signal[genes], counts, np.inf), np.cumsum(lengths) - lengths)
                counts /= (unit := np.repeat(smallest, lengths))
                if not self.log_bases:
                    # A rounded value is up to a half off, and so is the unit, once for each count.
                    tolerance = INTEGER_TOLERANCE + (values == np.rint(values)) * (counts + 1) / (2 * unit)
            if self.is_integer:
                # Rounding away float error makes the panel exactly that of the counts.
                counts = np.where(_is_near_integer(counts, tolerance) & (counts > 0.5), np.rint(counts), counts)
            np.copyto(values, counts, where=np.repeat(cells[rows], lengths))


COUNTS, FRACTIONAL = Encoding("counts", is_integer=True), Encoding("fractional counts")


class CellStatistics(NamedTuple):
    """Summaries of each cell's values in the signal genes."""

    probes: np.ndarray  # its smallest value, then some larger ones, then NaN
    largest: np.ndarray
    has_ties: np.ndarray  # many values equal the smallest, as single counts do
    is_integer: np.ndarray


def detect_encodings(
    matrix: sp.csr_array,
    signal: np.ndarray,
    stratum: np.ndarray,
    *,
    may_be_logged: bool,
    log_base: float | None,
    marked_logged: bool,
) -> dict[Encoding, np.ndarray]:
    """Return the encodings that occur, each with its cells. The correct encoding of a cell decodes to integers.

    Cells that no encoding fits are classified by their totals, together with the others of their `stratum`.
    """
    statistics = CellStatistics(*_compute_cell_statistics(matrix.indptr, matrix.indices, matrix.data, signal))
    # Counts per million are sometimes rounded.
    is_raw = statistics.is_integer & ~(statistics.has_ties & (statistics.probes[:, 0] >= 5))
    if is_raw.all():
        return {COUNTS: is_raw}
    bases = list(dict.fromkeys([log_base or np.e, *LOG_BASES])) if may_be_logged else []
    assignments = _match_integer_encodings(statistics, is_raw, bases)
    remaining = ~np.any([np.zeros_like(is_raw), *assignments.values()], axis=0)
    if (remaining & is_raw).sum() >= MIN_CELL_COUNT:
        assignments[COUNTS], remaining = assignments.get(COUNTS, False) | (remaining & is_raw), remaining & ~is_raw
    if remaining.sum() < MIN_CELL_COUNT and assignments:
        assignments[max(assignments, key=lambda encoding: assignments[encoding].sum())] |= remaining
        return assignments

    def infer_encoding(cells: np.ndarray) -> Encoding:
        rows = np.flatnonzero(cells)
        rows, can_be_logs = rows[:: max(1, len(rows) // PROBE_CELLS)], statistics.largest[cells].max() <= MAX_LOG_VALUE
        has_ties = np.mean(statistics.has_ties[rows] & (statistics.probes[rows, 0] != 1)) > 0.5
        return _infer_from_totals(
            matrix[rows], signal, bases if can_be_logs else [], marked_logged=marked_logged, has_ties=bool(has_ties)
        )

    sizes, default = np.bincount(stratum, remaining), infer_encoding(remaining)
    for mask in (remaining & (stratum == value) for value in np.flatnonzero(sizes)):
        encoding = infer_encoding(mask) if mask.sum() >= MIN_CELL_COUNT else default
        # The inference on all cells is more reliable, unless this one separates logs from counts.
        encoding = encoding if encoding.is_lossy != default.is_lossy else default
        assignments[encoding] = assignments.get(encoding, False) | mask
    return assignments


def _match_integer_encodings(
    statistics: CellStatistics, is_raw: np.ndarray, bases: list[float]
) -> dict[Encoding, np.ndarray]:
    """Greedily assign cells to the encoding under which most of the remaining ones decode to integers."""
    # Encodings that keep a cell's scale come first: its smallest value need not be one count.
    logs = [Encoding("logged", (base,), is_integer=True) for base in bases]
    logs += [Encoding("logged twice", (base, base), is_integer=True) for base in bases[:1]]
    encodings = [COUNTS, *logs, Encoding("normalised", has_unit=True, is_integer=True)]
    encodings += [replace(encoding, has_unit=True) for encoding in logs]
    informative_counts, integer_counts = np.zeros((2, len(encodings), len(is_raw)))
    for i, encoding in enumerate(encodings):
        counts = encoding.invert_logs(statistics.probes)
        counts /= counts[:, :1] if encoding.has_unit else 1
        possible = (
            statistics.largest <= MAX_LOG_VALUE
            if encoding.log_bases
            else encoding.has_unit | is_raw | ~statistics.is_integer
        )
        # Ones are integers under any encoding, and floats too large to have a fraction prove nothing.
        informative_counts[i] = (np.abs(counts - 1) > 1e-3).sum(axis=1) + ~possible
        integer_counts[i] = (_is_near_integer(counts) & (counts > 1.5) & (counts < 1e4)).sum(axis=1) * possible
    integer_counts[0, is_raw] = informative_counts[0, is_raw]

    accepted, remaining = [], np.ones(len(is_raw), bool)
    while remaining.any():
        fit_counts = (remaining & (integer_counts > MIN_INTEGER_FRACTION * informative_counts)).sum(axis=1)
        fit_counts = fit_counts if fit_counts.any() else remaining.sum() * ~informative_counts[:, remaining].any(axis=1)
        best = int((fit_counts >= MIN_INTEGER_FRACTION * fit_counts.max()).argmax())
        if fit_counts[best] < MAX_CHANCE_FRACTION * remaining.sum():
            break
        accepted.append(best)
        remaining &= integer_counts[best] < informative_counts[best] / 2
        remaining &= (
            integer_counts[best, remaining].sum() <= MAX_CHANCE_FRACTION * informative_counts[best, remaining].sum()
        )
    if not accepted:
        return {}
    # A few cells fit an earlier encoding by chance, so each takes the one that fits best.
    assigned = np.where(
        remaining, -1, ((integer_counts[accepted] + 1) / (informative_counts[accepted] + 1)).argmax(axis=0)
    )
    encodings[0] = COUNTS if 0 not in accepted or is_raw[assigned == accepted.index(0)].all() else FRACTIONAL
    return {encodings[best]: assigned == i for i, best in enumerate(accepted) if (assigned == i).any()}


def _infer_from_totals(
    probe: sp.csr_array, signal: np.ndarray, bases: list[float], *, marked_logged: bool, has_ties: bool
) -> Encoding:
    """Infer the encoding of cells that decode to integers under none."""

    def compute_total_std(encoding: Encoding) -> float:
        counts = probe.copy()
        encoding.decode_counts(counts, signal, np.ones(probe.shape[0], bool))
        # The technical genes may have been in the totals or not.
        return min(
            float(np.log(np.abs(compute_depths(counts, genes))).std()) for genes in (signal, np.ones_like(signal))
        )

    # The right base gives normalized cells one total.
    logs = [Encoding("logged", (base,), is_lossy=True) for base in bases]
    total_stds = {encoding: compute_total_std(encoding) for encoding in [*logs, Encoding("normalised", is_lossy=True)]}
    if min(total_stds.values()) < MAX_LOG_TOTAL_STD:
        return min(total_stds, key=total_stds.__getitem__)
    if logs:
        if not marked_logged and signal[probe.indices].sum() > MAX_COUNT_DENSITY * probe.shape[0] * signal.sum():
            raise ValueError(
                "The values do not look like counts, raw or logged: they are small fractions with almost no zeros. "
                f"Pass {arg('normalize', False)} to use them as they are, {arg('normalize', True)} if they are counts "
                f"that were never logged, or name the counts with {arg('layer', ...)}."
            )
        # Exponentiating values that were never logged scatters the cells' totals over orders of magnitude.
        if marked_logged or total_stds[logs[0]] < 1:
            return logs[0]
    return Encoding("normalised", is_lossy=True) if has_ties else FRACTIONAL


@kernel
def _compute_cell_statistics(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, signal: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    cell_count = len(indptr) - 1
    probes, largest = np.full((cell_count, PROBE_VALUES), np.nan, np.float32), np.zeros(cell_count, np.float32)
    has_ties, is_integer = np.zeros(cell_count, np.bool_), np.zeros(cell_count, np.bool_)
    for row in range(cell_count):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        low, high, all_integers = np.float32(np.inf), np.float32(0), True
        for i in range(start, stop):
            if signal[np.uint32(indices[i])]:
                low, high, all_integers = (
                    min(low, data[i]),
                    max(high, data[i]),
                    all_integers & (data[i] == np.floor(data[i])),
                )
        probes[row, 0], largest[row], is_integer[row] = low, high, all_integers
        probe_count, tie_count = 1, 0
        for i in range(start, stop):
            if signal[np.uint32(indices[i])] and data[i] == low:
                tie_count += 1
            elif signal[np.uint32(indices[i])]:
                probes[row, probe_count] = data[i]
                probe_count += 1
                if probe_count == PROBE_VALUES:
                    break
        has_ties[row] = tie_count >= max(10, probe_count / 3)
    return probes, largest, has_ties, is_integer


def _iterate_row_chunks(matrix: sp.csr_array) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a few rows at a time, to keep temporaries small: their writable values, genes and lengths."""
    for start in range(0, matrix.shape[0], CHUNK_ROWS):
        bounds = matrix.indptr[start : start + CHUNK_ROWS + 1]
        entries = slice(bounds[0], bounds[-1])
        yield slice(start, start + CHUNK_ROWS), matrix.data[entries], matrix.indices[entries], np.diff(bounds)


def _is_near_integer(values: np.ndarray, tolerance: np.ndarray | float = INTEGER_TOLERANCE) -> np.ndarray:
    return np.abs(values - np.rint(values)) < tolerance
