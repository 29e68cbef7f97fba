"""Repeat a selection on resampled donors or cells."""

import numpy as np

from .._config import ModelConfig
from .._data.cells import CellSample
from .._request.design import Design
from .._stats.design_matrix import is_estimable
from .._stats.expression import ExpressionModel
from .._stats.pseudobulk import ALL, Pseudobulk
from .splitting import assign_folds

# One fold is left out in each round: a quarter of the donors, or half of the cells.
DONOR_FOLD_COUNT, CELL_FOLD_COUNT = 4, 2
MAX_RESAMPLING_ATTEMPTS = 20


def resample_design(design: Design, donors: np.ndarray | None, rng: np.random.Generator) -> Design:
    """Leave out random donors or cells. A draw in which the covariates determine the groups is repeated."""
    for _ in range(MAX_RESAMPLING_ATTEMPTS):
        fold = assign_folds(design, donors, CELL_FOLD_COUNT if donors is None else DONOR_FOLD_COUNT, rng)
        sample = design.take(fold != 0).keep_shared_batches()
        if donors is not None:
            sample.check_sizes(" once a quarter of the donors are left out")
        if is_estimable(sample):
            break
    return sample


def count_responding_donors(
    cells: CellSample, design: Design, genes: np.ndarray, config: ModelConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Count the donors that agree with each gene's change in all cells, and mark the genes that depend on one."""
    pseudobulk = Pseudobulk.from_cells(cells.matrix, design, np.full(len(design), ALL), np.ones(len(design)))
    samples = pseudobulk.select_state(ALL)
    model = ExpressionModel.from_samples(samples, ALL, cells.signal, config, is_counts=cells.is_counts)
    if design.donor is None or model is None:
        return np.full(len(genes), np.nan), np.zeros(len(genes), bool)
    changes = model.estimate_fold_changes(genes)
    return changes.agreeing_counts.astype(float), changes.one_donor
