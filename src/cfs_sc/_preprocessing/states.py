"""Assign each cell a state: the user's cell type, or a cluster of the background."""

from typing import NamedTuple

import numpy as np

from .._arrays.codes import combine_codes
from .._arrays.kmeans import cluster_points, find_nearest_centers
from .._arrays.moments import build_averaging_matrix, center_within
from .._config import MIN_CELL_COUNT, ModelConfig
from .._request.design import Design


class States(NamedTuple):
    """Every cell has a shared state, in which it is compared with the background."""

    shared: np.ndarray  # per cell
    novel: np.ndarray  # per cell: its type if only the target has that type, else -1

    @property
    def shared_count(self) -> int:
        """The number of shared states."""
        return int(self.shared.max()) + 1


def cluster_states(components: np.ndarray, design: Design, rng: np.random.Generator, config: ModelConfig) -> States:
    """Cluster the background, and give each target cell the nearest cluster, so that every state spans the groups."""
    background = ~design.is_target
    count = min(config.state_count, background.sum() // (2 * MIN_CELL_COUNT))
    aligned = directions = _normalize_rows(components)
    for _ in range(config.alignment_rounds):
        # Subtracting each sample's offset in each coarse cluster keeps states from following donors.
        coarse = cluster_points(aligned, count // 2, rng, background)
        unit = combine_codes(coarse, design.stratum)
        sizes = np.bincount(unit)[:, None]
        offsets = build_averaging_matrix(unit) @ center_within(directions, coarse)
        aligned = directions - (offsets * sizes / (sizes + MIN_CELL_COUNT / 4))[unit]
    return States(cluster_points(aligned, count, rng, background), np.full(len(design), -1))


def assign_labeled_states(components: np.ndarray, design: Design, cell_type: np.ndarray, config: ModelConfig) -> States:
    """Use the cell types. Unlabeled cells, and those of a tiny or novel type, join the nearest shared type."""
    label = cell_type + 1
    background, target = (np.bincount(label, group) for group in (~design.is_target, design.is_target))
    is_usable = (background + target >= MIN_CELL_COUNT) & (np.arange(len(target)) > 0)
    # Where the background has no labels, no cells of any type are expected in it.
    expected = target * background[1:].sum() / max(target[1:].sum(), 1)
    is_novel = is_usable & (background < config.novel_type_fraction * expected)
    is_shared = (is_usable & ~is_novel)[label]
    shared = np.zeros(len(design), int)
    if is_shared.any():
        shared[is_shared] = combine_codes(label[is_shared])
    if is_shared.any() and not is_shared.all():
        directions = _normalize_rows(components)
        centers = build_averaging_matrix(shared[is_shared]) @ directions[is_shared]
        shared[~is_shared] = find_nearest_centers(directions[~is_shared], centers)
    return States(shared, np.where(is_novel[label] & design.is_target, cell_type, -1))


def get_reported_states(design: Design, states: States) -> tuple[np.ndarray, dict[int, int]]:
    """Return each cell's state as users see it, or -1, and for each novel type the type that it is compared with."""
    if design.cell_type is None:
        return states.shared, {}
    references, is_labeled_control = {}, ~design.is_target & (design.cell_type >= 0)
    for novel in np.unique(states.novel[states.novel >= 0]).tolist():
        neighbors = is_labeled_control & (states.shared == np.bincount(states.shared[states.novel == novel]).argmax())
        if neighbors.any():
            references[novel] = int(np.bincount(design.cell_type[neighbors]).argmax())
    return design.cell_type, references


def _normalize_rows(components: np.ndarray) -> np.ndarray:
    return components / (np.linalg.norm(components, axis=1, keepdims=True) + 1e-30)
