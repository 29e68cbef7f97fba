"""The folds of `cfs.tl.evaluate`, and the checks that a study allows them."""

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold, StratifiedKFold

from .._messages import listing, log_warning
from .._request.design import Design
from .._wording import arg
from .splitting import assign_folds

LABEL_FOLD_COUNT, FORECAST_FOLD_COUNT = 5, 3


def find_predictable_cells(
    labels: np.ndarray, names: list[object], donors: np.ndarray | None, n_folds: int | None, column_name: str
) -> np.ndarray:
    """Return the cells whose label a classifier could learn while they are held out."""
    is_labeled, min_count = labels >= 0, n_folds or LABEL_FOLD_COUNT
    sizes = np.bincount(labels[is_labeled], minlength=len(names))
    present = sizes > 0

    def format_labels(mask: np.ndarray) -> str:
        return listing((names[i] for i in np.flatnonzero(mask)), 8)

    if present.sum() < 2:
        raise ValueError(
            f"{column_name} must have two labels or more among the target cells, and it has {format_labels(present)}."
        )
    keep = sizes >= min_count
    if keep.sum() < 2 or sizes[keep].sum() < is_labeled.sum() / 2:
        raise ValueError(
            f"{column_name} has {present.sum():,} labels for {is_labeled.sum():,} target cells, and a label "
            f"needs {min_count} cells to be split into folds. "
            "Name a column of classes, or merge the small ones."
        )
    if (present & ~keep).any():
        log_warning(f"Left out labels with fewer than {min_count} target cells: {format_labels(present & ~keep)}.")
    if donors is not None:
        if len(np.unique(donors[is_labeled])) < 2:
            raise ValueError("The labelled target cells come from one donor. Pass sample_key=False to split cells.")
        pairs = np.unique([labels[is_labeled], donors[is_labeled]], axis=1)
        in_one_donor = keep & (np.bincount(pairs[0], minlength=len(names)) < 2)
        keep &= ~in_one_donor
        if keep.sum() < 2:
            raise ValueError(
                f"The labels in {column_name} coincide with donors: {format_labels(in_one_donor)} each occur in "
                "one donor, so they cannot be learnt while that donor is held out. "
                "Pass sample_key=False to split cells instead."
            )
        if in_one_donor.any():
            log_warning(f"Left out labels that occur in only one donor: {format_labels(in_one_donor)}.")
    return np.flatnonzero(is_labeled & keep[labels])


def split_label_folds(
    labels: np.ndarray, donors: np.ndarray | None, n_folds: int | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each fold's training and test cells, stratified by label and with any donors kept apart."""
    if donors is None:
        return list(StratifiedKFold(n_folds or LABEL_FOLD_COUNT, shuffle=True, random_state=seed).split(labels, labels))
    donor_count = len(np.unique(donors))
    n_folds = n_folds or min(LABEL_FOLD_COUNT, donor_count)
    if n_folds > donor_count:
        raise ValueError(
            f"n_folds={n_folds}, but the labelled target cells come from {donor_count} donors. "
            "Lower n_folds, or pass sample_key=False to split cells."
        )
    if n_folds == donor_count:
        return list(LeaveOneGroupOut().split(labels, labels, donors))
    splits = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed).split(labels, labels, donors)
    # Balancing the labels can leave a fold without a donor.
    return [(train, test) for train, test in splits if len(train) and len(test)]


def assign_forecast_folds(
    design: Design, donors: np.ndarray | None, weights: np.ndarray, n_folds: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's fold, after checking that every fold can get a donor of each group."""
    if donors is None:
        return assign_folds(design, None, n_folds or FORECAST_FOLD_COUNT, rng)
    target, background = (
        len(np.unique(donors[mask & (donors >= 0)])) for mask in (design.is_target, ~design.is_target)
    )
    min_count = min(target, background)
    if min_count < (n_folds or 2):
        raise ValueError(
            f"Each of {n_folds or 2} folds needs a donor of each group, and the target has {target} and the "
            f"background {background}. {'Lower n_folds, or pass' if min_count > 1 else 'Pass'} "
            f"{arg('sample_key', False)} to hold out cells."
        )
    return assign_folds(design, donors, n_folds or min(FORECAST_FOLD_COUNT, min_count), rng, weights)
