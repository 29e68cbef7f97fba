"""The one pass over all cells: check the values, take the random sample, and note where rare states may be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._request.design import Design
from .blocks import Rows, map_blocks
from .rare import Sightings, sightings, strong_genes
from .sampling import Budget
from .tally import Tally, merge_tallies, tally

FAULTS = ("NaN", "infinite", "negative")
# As unsigned integers, the bits of every faulty float32 are at least those of infinity.
INFINITY_BITS = 0x7F800000


class RowAnnotations(NamedTuple):
    """What the scan needs to know of each row."""

    group: np.ndarray  # 0 in the background, 1 in the target, and -1 outside the design
    sampling_order: np.ndarray  # its index in the order in which the random sample is drawn
    unit: np.ndarray | None  # the pseudobulk that it adds to, or -1


@dataclass(frozen=True)
class ScanSummary:
    """The result of one scan over the cells of a design."""

    n_values: np.ndarray  # per cell: its values other than zero, or 0 if none of them is in a signal gene
    strong: np.ndarray  # (background, target) x genes: cells with a strong value
    faults: np.ndarray  # per entry of FAULTS: how many, and the row and column of the first
    sample: list[Rows]  # the rows that the random sample is expected to hold, block by block
    sightings: list[Sightings]
    tally: Tally | None  # meaningful only if the values turn out to be counts


def scan_matrix(
    matrix: Any, design: Design, signal: np.ndarray, sampling_order: np.ndarray, budget: Budget, unit: np.ndarray | None
) -> ScanSummary:
    """Read the whole matrix. Keep the rows whose `sampling_order` is within the budget, and sum any `unit`."""
    group, units = np.full(matrix.shape[0], -1, np.int8), None
    group[design.rows] = design.is_target
    if unit is not None:
        units = np.full(matrix.shape[0], -1, np.int32)
        units[design.rows] = unit
    return map_blocks(
        matrix, partial(_scan_block, RowAnnotations(group, sampling_order, units), signal, budget), _merge_summaries
    )


# Not a closure: Dask would send its kernel along, and every worker would compile it again.
def _scan_block(
    annotations: RowAnnotations, signal: np.ndarray, budget: Budget, block: sp.csr_array, rows: np.ndarray
) -> ScanSummary:
    group = annotations.group[rows]
    n_values, faults = _validate_rows(block.indptr, block.indices, block.data, group, signal, rows)
    strong, block_sightings = sightings(*strong_genes(block, group >= 0), group, len(signal))
    kept = Rows(rows, block).take(annotations.sampling_order[rows] < budget.cells(n_values))
    sums = None if annotations.unit is None else tally(block, annotations.unit[rows])
    return ScanSummary(n_values[group >= 0], strong, faults, [kept], [block_sightings], sums)


def _merge_summaries(parts: Sequence[ScanSummary]) -> ScanSummary:
    faults = np.stack([part.faults for part in parts])
    first = faults[(faults[:, :, 0] > 0).argmax(axis=0), np.arange(len(FAULTS))]
    first[:, 0] = faults[:, :, 0].sum(axis=0)
    tallies = [part.tally for part in parts if part.tally is not None]
    return ScanSummary(
        np.concatenate([part.n_values for part in parts]),
        np.sum([part.strong for part in parts], axis=0),
        first,
        [rows for part in parts for rows in part.sample],
        [block_sightings for part in parts for block_sightings in part.sightings],
        merge_tallies(tallies) if tallies else None,
    )


@kernel
def _validate_rows(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, group: np.ndarray, signal: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_values, faults = np.zeros(len(group), np.int32), np.zeros((3, 3), np.int64)
    for row in range(len(group)):
        genes, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        if group[row] < 0 or len(genes) == 0:
            continue
        if genes[0] < 0 or genes[-1] >= len(signal):
            raise ValueError("The sparse matrix names a gene that it does not have. It is damaged.")
        bits, highest, count = values.view(np.uint32), np.uint32(0), np.int32(0)
        for i in range(len(bits)):
            highest, count = max(highest, bits[i]), np.int32(count + (values[i] != 0))
        for i in range(len(genes)):
            if values[i] != 0 and signal[genes[i]]:
                n_values[row] = count
                break
        for i in range(len(genes) if highest >= INFINITY_BITS else 0):
            if not 0 <= values[i] < np.inf:
                kind = 0 if np.isnan(values[i]) else 1 if np.isinf(values[i]) else 2
                # Antibody counts beside the genes are often centred.
                if kind < 2 or signal[genes[i]]:
                    if faults[kind, 0] == 0:
                        faults[kind, 1], faults[kind, 2] = rows[row], genes[i]
                    faults[kind, 0] += 1
    return n_values, faults
