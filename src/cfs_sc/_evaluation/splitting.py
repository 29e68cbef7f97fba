"""The splitter behind the explained curve, the stability and the forecast."""

from dataclasses import replace

import numpy as np

from .._config import ModelConfig
from .._request.design import Design
from .._stats.design_matrix import is_estimable


def assign_folds(
    design: Design,
    donors: np.ndarray | None,
    fold_count: int,
    rng: np.random.Generator,
    cell_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return each cell's fold, or -1 if its donor is missing. Each group is divided evenly, and donors stay whole.

    Without `donors`, each stratum's cells are divided. With `cell_weights`, the folds are also balanced in batch,
    condition and donor size. Otherwise fold 0 is a random holdout, which never takes a group's only donor.
    """
    if donors is None:
        fold = np.empty(len(design), int)
        fold[np.lexsort((rng.random(len(design)), design.stratum))] = np.arange(len(design))
        return fold % fold_count
    is_known, is_paired = donors >= 0, design.is_in_both_groups(donors)
    # The last element belongs to the donor code -1.
    donor_fold, sort_keys = np.full(donors.max() + 2, -1), np.zeros((3, donors.max() + 2))
    if cell_weights is not None:
        sizes = np.bincount(donors[is_known], cell_weights[is_known]).round()
        sort_keys[:, donors] = -sizes[donors], design.condition, design.batch
    paired, target, background = (
        np.unique(donors[mask & is_known])
        for mask in (is_paired, ~is_paired & design.is_target, ~is_paired & ~design.is_target)
    )
    for members, offset in ((paired, 0), (target, len(paired)), (background, len(paired))):
        first_fold = int(len(members) == 1) if cell_weights is None else offset
        order = np.lexsort((rng.random(len(members)), *sort_keys[:, members]))
        donor_fold[members[order]] = (first_fold + np.arange(len(members))) % fold_count
    return donor_fold[donors]


def split_train_validation(design: Design, rng: np.random.Generator, config: ModelConfig) -> tuple[Design, Design]:
    """Hold out donors where each group has enough and both parts stay estimable, or else cells."""
    fold_count = config.validation_fold_count
    if design.min_donor_count >= fold_count:
        is_validation = assign_folds(design, design.donor, fold_count, rng) == 0
        train, validation = (design.take(mask).keep_shared_batches() for mask in (~is_validation, is_validation))
        if all(part.is_large_enough and is_estimable(part) for part in (train, validation)):
            return train, validation
    is_validation = assign_folds(design, None, fold_count, rng) == 0
    # A stratum of one cell stays in the training set, which then has the same design matrix as the whole.
    is_validation &= np.bincount(design.stratum)[design.stratum] > 1
    return design.take(~is_validation), replace(design.take(is_validation).keep_shared_batches(), donor=None)
