"""Find the cells of states that are too rare for a fair sample, without reading all cells again.

A *strong* value exceeds the smallest in its cell. That means two counts or more, however the data is scaled.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._request.design import Design

FREQUENCY = 0.01
ENRICHMENT = 1.5
Z = 3
MIN_MARKERS = 3
SHARE_OF_SAMPLE = 1 / 8
# A gene that is strong in more of a block's cells is seldom a marker, and would cost most of the memory.
MOST_LISTED = 2 * FREQUENCY


class Sightings(NamedTuple):
    """Where a block has strong values. Which genes are markers is known only once all blocks are read."""

    bounds: np.ndarray  # of each row's part of `genes`
    genes: np.ndarray
    unlisted: np.ndarray  # the genes that are strong in too many rows to list

    def most_markers(self, markers: np.ndarray) -> np.ndarray:
        """Return for each row the most strong markers that it can have."""
        return _count_marked(self.bounds, self.genes, markers) + markers[self.unlisted].sum()


class Search(NamedTuple):
    """The rule that takes a cell for its markers. It does not depend on how rows are cut into blocks."""

    markers: np.ndarray  # per gene
    needed: np.ndarray  # per row: the strong markers that it must show

    def candidates(self, seen: list[Sightings]) -> np.ndarray:
        """Mark the rows that may be taken."""
        return np.concatenate([block.most_markers(self.markers) for block in seen]) >= self.needed

    def takes(self, values: sp.csr_array, rows: np.ndarray) -> np.ndarray:
        """Mark those of some `rows` that are taken."""
        return _count_marked(*strong_genes(values, np.ones(len(rows), bool)), self.markers) >= self.needed[rows]


def plan_search(design: Design, strong: np.ndarray, n_rows: int, n_fair: int, rng: np.random.Generator) -> Search:
    """Plan to add about an eighth to a fair sample of `n_fair` cells."""
    markers, needed = _markers(strong, int(design.is_target.sum())), np.full(n_rows, np.inf, np.float32)
    # A cell's chance grows with its markers, at the rate that spends the budget. Both groups face the same rule.
    per_cell = strong[:, markers].sum() / (SHARE_OF_SAMPLE * n_fair)
    needed[design.rows] = np.maximum(MIN_MARKERS, per_cell * rng.random(len(design)))
    return Search(markers, needed)


def _markers(strong: np.ndarray, n_target: int) -> np.ndarray:
    """Mark genes that few target cells show strongly, and far fewer background cells."""
    background, target = strong
    both, rare = background + target, target < FREQUENCY * n_target
    # Comparing with other quiet genes cancels the groups' sizes and depths. In a targeted assay the markers may be
    # the only rare genes, so the quieter half always counts.
    quiet = rare | (both <= np.median(both))
    share = (target[quiet].sum() + 1) / (both[quiet].sum() + 2)
    significant = target - share * both > Z * np.sqrt(both * share * (1 - share))
    return rare & significant & (target * (1 - share) > ENRICHMENT * background * share)


def strong_genes(block: sp.csr_array, row_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the strong genes of the `row_mask` rows: the bounds of each row's part, and the genes."""
    return _strong_genes(block.indptr, block.indices, block.data, row_mask)


def sightings(bounds: np.ndarray, genes: np.ndarray, group: np.ndarray, n_genes: int) -> tuple[np.ndarray, Sightings]:
    """Count each group's cells with each of the strong `genes`, and keep the list of those that are uncommon."""
    counts = _count_by_group(bounds, genes, group, n_genes)
    listed = counts.sum(axis=0) <= MOST_LISTED * len(group)
    bounds, genes = _keep_listed(bounds, genes, listed)
    compact = np.min_scalar_type(n_genes)
    return counts, Sightings(bounds, genes.astype(compact), np.flatnonzero(~listed).astype(compact))


def _count_marked(bounds: np.ndarray, genes: np.ndarray, markers: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(np.flatnonzero(markers.take(genes)), bounds))


@kernel
def _strong_genes(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # Every gene is written and only the strong ones are kept, which avoids a branch and needs one spare place.
    genes, bounds, end = np.empty(len(data) + 1, np.int32), np.zeros(len(indptr), np.int32), np.uint64(0)
    for row in range(len(row_mask)):
        if row_mask[row]:
            row_values, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
            # Positive floats sort as their bits do, whose minimum the CPU takes many at a time. Zero wraps to the top.
            bits, smallest = values.view(np.uint32), np.uint32(0x7F7FFFFF)
            for i in range(len(bits)):
                smallest = min(smallest, np.uint32(bits[i] - np.uint32(1)))
            signed, limit = values.view(np.int32), np.int32(smallest + 1)
            for i in range(len(row_values)):
                genes[end] = row_values[i]
                end += np.uint64(signed[i] > limit)
        bounds[row + 1] = end
    return bounds, genes[:end]


@kernel
def _count_by_group(bounds: np.ndarray, genes: np.ndarray, group: np.ndarray, n_genes: int) -> np.ndarray:
    counts = np.zeros((2, n_genes), np.int32)
    for row in range(len(group)):
        row_values = counts[group[row]]
        for i in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            row_values[np.uint32(genes[i])] += 1
    return counts


@kernel
def _keep_listed(bounds: np.ndarray, genes: np.ndarray, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shorten the lists in place."""
    new_bounds, end = np.zeros_like(bounds), np.uint64(0)
    for row in range(len(bounds) - 1):
        for i in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            genes[end] = gene = genes[i]
            end += np.uint64(listed[np.uint32(gene)])
        new_bounds[row + 1] = end
    return new_bounds, genes[:end]
