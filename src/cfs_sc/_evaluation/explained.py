"""The fraction of the contrast that each prefix of a panel explains."""

from dataclasses import replace

import numpy as np

from .._arrays.codes import find_first_indices
from .._arrays.moments import center_within
from .._arrays.sparse import take_columns
from .._config import ModelConfig
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._selection.cholesky import IncrementalCholesky
from .._selection.forward import SelectionPath, select_contrast_genes
from .._selection.objective import GeneConstraints, Objective, build_objective
from .._selection.slots import Slots
from .._selection.terms import compute_explained_fraction
from .._stats.comparison import compare_groups
from .._stats.programs import compute_recurrence
from .._stats.pseudobulk import Pseudobulk
from .splitting import split_train_validation

MAX_DENSE_VALUES = 2_500_000  # a large panel is scored on fewer cells


def compute_validation_curve(
    data: PreprocessedData, constraints: GeneConstraints, slots: Slots, rng: np.random.Generator
) -> np.ndarray:
    """Select contrast genes on a training set, and return the fraction that each prefix explains in the rest."""
    train, validation = split_train_validation(data.design, rng, data.config)
    objective = build_objective(data, train, constraints, slots, rng)
    length = max(slots.gene_count, slots.included_count + data.config.curve_length)
    path = select_contrast_genes(objective, slots.included_count, length)
    return compute_explained_curve(data, objective, path, validation)


def compute_explained_curve(
    data: PreprocessedData, objective: Objective, path: SelectionPath, design: Design
) -> np.ndarray:
    """Return the weighted fraction of the contrast that the first 1, 2, ... genes explain in the cells of `design`."""
    total, differences = np.zeros(len(path.candidates)), objective.mean_differences
    if not len(design):
        return total
    if (step := len(design) * len(total) // MAX_DENSE_VALUES) > 1:
        design = design.take(np.union1d(np.arange(0, len(design), step), find_first_indices(design.stratum)))
    values = take_columns(data.values, objective.genes[path.candidates], design.rows).toarray()
    factorization = _factorize_without_base(objective, path, "difference")
    for index, (contrast, weight) in enumerate(zip(differences.contrasts, differences.weights, strict=True)):
        mask = contrast.select_cells(design, data.states)
        if not (cells := design.take(mask)).is_comparable.any():
            continue
        pseudobulk = Pseudobulk.with_squares(factorization.score_prefixes(index, values[mask]), cells.reset_rows())
        if (comparison := compare_groups(pseudobulk, 0, data.config)) is not None:
            # Only the part of a difference beyond its standard error counts, and none of one with the wrong sign.
            shrinkage = 1 - 1 / np.maximum(comparison.z, 1) ** 2
            distances = comparison.difference**2 / (comparison.variance + 1e-30) * shrinkage
            total += weight * compute_explained_fraction(distances)

    if len(term := objective.program_term):
        factorization = _factorize_without_base(objective, path, "program")
        scores, is_target = objective.programs.compute_scores(data, design), design.is_target
        values, weights = center_within(values, design.stratum)[is_target], design.weights[is_target]
        # Genes can predict any direction, so a program counts only if it is specific to the target in these cells too.
        program_weights = term.weights * compute_recurrence(scores, replace(design, donor=None), data.config)
        for index, score in enumerate(scores[is_target].T):
            fitted = factorization.score_prefixes(index, values)
            variances = (weights @ fitted**2) * (weights @ score**2) + 1e-30
            total += program_weights[index] * np.maximum((weights * score) @ fitted, 0) ** 2 / variances
    return total / (differences.weights.sum() + term.weights.sum())


def _factorize_without_base(objective: Objective, path: SelectionPath, term_name: str) -> IncrementalCholesky:
    if not objective.base.rank:
        return path.factorizations[term_name]
    factorization = IncrementalCholesky(
        objective.terms[term_name], objective.ridge, len(path.candidates), use_base=False
    )
    for candidate in path.candidates.tolist():
        factorization.add_candidate(candidate)
    return factorization


def find_plateau_size(curve: np.ndarray, included_count: int, config: ModelConfig) -> int:
    """Return the panel size past which `curve` is flat."""
    best, window = np.maximum.accumulate(curve), config.plateau_window
    height = best[: included_count + config.curve_length][-1]
    is_flat = best[window:] - best[:-window] < config.plateau_rise * max(height, 0.01)
    is_flat &= best[:-window] >= config.plateau_min_height * height
    # Included genes were not selected to explain anything, so a plateau among them is not informative.
    is_flat[: max(included_count - 1, 0)] = False
    return int(is_flat.argmax()) + 1 if is_flat.any() else len(best)
