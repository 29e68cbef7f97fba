"""Find the genes that only one of several joined studies had a column for. The others have zeros there."""

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import find_first_indices
from .._arrays.moments import compute_moments
from .._arrays.sparse import replace_data
from .._config import MIN_CELL_COUNT
from .._request.design import Design

DETECTION_THRESHOLDS = (0.05, 0.2, 0.5)  # fractions of cells
# A gene is missed where this many cells are expected to detect it, and nearly missed where at most a few do.
MIN_EXPECTED_CELLS, MAX_RESIDUAL_CELLS = 15, 5
# Genes that each side must miss. One sample differs more by chance than a group does.
MIN_GENES_BETWEEN_GROUPS, MIN_GENES_IN_SAMPLE = 2, 5
# No disease switches off so many common genes without a trace.
MIN_ONE_SIDED_GENES = 100


def find_unshared_genes(counts: sp.csr_array, design: Design, signal: np.ndarray) -> np.ndarray:
    """Mark those genes, if the detections indicate a join.

    Each side then has common genes that the other never detects. A biological difference also leaves as many genes
    that are detected in a few cells.
    """
    sizes, is_target = np.bincount(design.sample), design.is_target[find_first_indices(design.sample)]
    detections = (
        np.rint(compute_moments(replace_data(counts, np.ones_like(counts.data)), design.sample).mean * sizes[:, None])
        * signal
    )
    groups = [(detections[group].sum(axis=0), sizes[group].sum()) for group in (~is_target, is_target)]
    pairs = [(groups[0], groups[1], MIN_GENES_BETWEEN_GROUPS)]
    if len(sizes) > 2:
        large = np.flatnonzero(sizes >= MIN_CELL_COUNT)
        pairs += [((detections[i], sizes[i]), groups[not is_target[i]], MIN_GENES_IN_SAMPLE) for i in large]

    unshared = np.zeros(len(signal), bool)
    for one, other, threshold in pairs:
        (lacking, n_lacking), (extra, n_extra) = _find_missed_genes(*one, *other), _find_missed_genes(*other, *one)
        if min(n_lacking, n_extra) >= threshold:
            unshared |= lacking | extra
        elif threshold == MIN_GENES_BETWEEN_GROUPS:
            unshared |= lacking & (n_lacking >= MIN_ONE_SIDED_GENES) | extra & (n_extra >= MIN_ONE_SIDED_GENES)
    return unshared


def _find_missed_genes(
    detections: np.ndarray, size: int, other_detections: np.ndarray, other_size: int
) -> tuple[np.ndarray, int]:
    """Mark the genes that one side lacks. Also count the common ones, if the nearly missed are far fewer."""
    rate = other_detections / other_size
    is_expected = (rate * size >= MIN_EXPECTED_CELLS) & (other_detections >= MIN_EXPECTED_CELLS)
    is_absent, is_rare = (
        is_expected & (detections == 0),
        is_expected & (detections > 0) & (detections <= np.minimum(MAX_RESIDUAL_CELLS, rate * size / 5)),
    )
    counts = [
        ((rate[is_absent] >= threshold).sum(), (rate[is_rare] >= threshold).sum()) for threshold in DETECTION_THRESHOLDS
    ]
    return is_absent, int(max(absent * (absent > 3 * rare) for absent, rare in counts))
