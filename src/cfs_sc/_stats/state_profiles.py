"""Expression in the states that users see: their cell types, or else the clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes
from .._arrays.moments import compute_moments
from .._config import MIN_CELL_COUNT, ModelConfig
from .._data.cells import CellSample
from .._preprocessing.depth import TARGET_SUM
from .._preprocessing.preprocess import PreprocessedData
from .._preprocessing.states import get_reported_states
from .._request.design import Design
from .expression import ExpressionModel
from .pseudobulk import ALL, Pseudobulk


@dataclass(frozen=True)
class StateProfiles:
    """The pseudobulks of a study, and the expression levels that follow from them."""

    by_state: Pseudobulk
    all_cells: Pseudobulk  # for the pooled comparison. It may sum more cells than `by_state`
    reference_states: dict[int, int]  # for each novel type, the type that it is compared with
    means: np.ndarray  # states x genes: the mean of the cells' log values
    signal: np.ndarray  # per feature: it determines the samples' size factors
    is_gene: np.ndarray  # per feature: it counts toward "per 10,000"
    is_counts: bool
    config: ModelConfig

    @cached_property
    def states(self) -> np.ndarray:
        """The states that have cells."""
        return np.setdiff1d(self.by_state.state, -1)

    @cached_property
    def cell_counts(self) -> np.ndarray:
        """The cells that were summed in each state."""
        return np.bincount(self.by_state.state + 1, self.by_state.cell_counts)[self.states + 1]

    def _has_cell_count(self, min_count: int) -> np.ndarray:
        return self.cell_counts >= min(min_count, self.cell_counts.max())

    def select_samples(self, state: int) -> Pseudobulk:
        """Return the samples that are compared in `state`, which may be `ALL`."""
        pseudobulk = self.all_cells if state == ALL else self.by_state
        return pseudobulk.select_state(state, self.reference_states.get(state))

    def build_model(self, samples: Pseudobulk, condition: int) -> ExpressionModel | None:
        """Set up the comparison of `condition`, which may be `ALL`, with the background."""
        return ExpressionModel.from_samples(samples, condition, self.signal, self.config, is_counts=self.is_counts)

    def compute_divisors(self, pseudobulk: Pseudobulk) -> np.ndarray:
        """Return what converts each row's sums to levels: its counts over 10,000 or, for other values, its cells."""
        if not self.is_counts:
            return pseudobulk.cell_counts
        return np.maximum(pseudobulk.sums @ self.is_gene.astype(np.float32), 1) / TARGET_SUM

    @cached_property
    def levels(self) -> np.ndarray:
        """Each gene's level in each state, with the groups pooled."""
        groups = self.by_state.group_profiles
        pooling = (groups.state == self.states[:, None]).astype(np.float32)
        return pooling @ groups.sums / (pooling @ self.compute_divisors(groups))[:, None].astype(np.float32)

    @cached_property
    def peaks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's highest level in any state of either group, and that state."""
        groups, min_count = self.by_state.group_profiles, self.config.min_pseudobulk_cells
        groups = groups.take((groups.cell_counts >= min_count) & (groups.state >= 0))
        is_large = self._has_cell_count(min_count)
        group_levels = groups.sums / self.compute_divisors(groups)[:, None].astype(np.float32)
        levels = np.vstack([group_levels, self.levels[is_large]])
        return levels.max(axis=0), np.append(groups.state, self.states[is_large])[levels.argmax(axis=0)]

    @cached_property
    def specificity(self) -> np.ndarray:
        """Each gene's mean in each state minus its mean over states, shrunk for small states."""
        baseline = self.means[self._has_cell_count(MIN_CELL_COUNT)].mean(axis=0)
        shrinkage = self.cell_counts / (self.cell_counts + self.config.min_pseudobulk_cells)
        return (self.means - baseline) * shrinkage.astype(np.float32)[:, None]


def build_state_profiles(
    cells: CellSample, data: PreprocessedData, is_gene: np.ndarray, design: Design | None = None
) -> StateProfiles:
    """Sum the cells of `design`. By default, use the sums of the whole study if there are any, or else the sample."""
    state, references = get_reported_states(data.design, data.states)
    full = cells.full_pseudobulk if design is None else None
    design = cells.design if design is None else design
    by_state = full if full and full.state.max() >= 0 else sum_random_cells(cells.matrix, cells, state, design)
    states, rows = np.setdiff1d(by_state.state, -1), design.rows[state[design.rows] >= 0]
    means = np.zeros((max(state.max(), states.max()) + 1, data.values.shape[1]), np.float32)
    means[np.unique(state[rows])] = compute_moments(data.values, combine_codes(state[rows]), rows=rows).mean
    return StateProfiles(
        by_state, full or by_state, references, means[states], cells.signal, is_gene, cells.is_counts, data.config
    )


def sum_random_cells(matrix: sp.csr_array, cells: CellSample, state: np.ndarray, design: Design) -> Pseudobulk:
    """Sum the randomly sampled cells of `design`. Those that were sampled for rare markers would bias the sums."""
    design = design.take(cells.is_random[design.rows])
    return Pseudobulk.from_cells(matrix, design, state[design.rows], cells.sampling_weights[design.rows])
