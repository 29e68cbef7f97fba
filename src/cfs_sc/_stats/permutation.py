"""A permutation test for any difference between the groups, over donors or over random blocks of cells."""

from itertools import combinations, product
from math import comb, prod

import numpy as np

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.moments import build_averaging_matrix, center_within, compute_moments
from .._config import ModelConfig
from .._messages import ALPHA
from .._preprocessing.depth import match_quantiles
from .._preprocessing.embedding import embed_cells, take_variable_genes
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .design_matrix import DesignMatrix
from .programs import compute_jitter


def compute_contrast_pvalue(data: PreprocessedData, rng: np.random.Generator) -> float:
    """Test for extra variance, a shifted profile or a shifted gene. NaN if there are too few replicates."""
    config, design = data.config, data.design
    if design.donor is None:
        unit, cell_block = _split_cells(design, rng, config), design.batch
    else:
        design = equalize_sample_sizes(design, rng)
        unit, cell_block = _encode_donor_units(design)
    first, averaging = find_first_indices(unit), build_averaging_matrix(unit)
    labels, block = design.is_target[first], combine_codes(cell_block[first])
    permutations = permute_labels(labels, block, rng, config.permutation_count)
    matrix = DesignMatrix.from_columns(block, averaging @ design.covariates, labels)
    if len(permutations) < 1 / ALPHA or matrix is None or matrix.residual_df < 1:
        return float("nan")

    values, components = data.values, data.components
    if len(design) < len(data.design):
        # Components of all cells would follow the larger donors, and make those look unusual.
        values, counts = values[design.rows], None if data.counts is None else data.counts[design.rows]
        components = embed_cells(
            values, counts, data.informative, int(np.bincount(design.is_target).min()), rng, config
        )
    batch = combine_codes(design.batch)
    means, covariances = _compute_whitened_moments(center_within(components, batch), unit)
    variable = take_variable_genes(values, data.informative, config, logged=data.counts is not None)
    batch_means = averaging @ build_averaging_matrix(batch).T.sign() @ compute_moments(variable, batch).mean
    profiles = compute_moments(variable, unit).mean - batch_means

    contrasts = _compute_contrasts(matrix, permutations)
    means, profiles = _remove_covariate_effects(matrix, means), _remove_covariate_effects(matrix, profiles)
    weights = [_compute_unit_weights(group, block) for group in (permutations, ~permutations)]
    mean_errors, gene_errors = _compute_welch_variance(means, weights), _compute_welch_variance(profiles, weights)
    statistics = np.stack(
        [
            np.linalg.eigvalsh(np.tensordot(contrasts, covariances, 1)).max(axis=1, initial=0),
            np.square(contrasts @ means).sum(axis=1) / (mean_errors.sum(axis=1) + 1e-30),
            (np.square(contrasts @ profiles) / (gene_errors + gene_errors.mean(axis=1, keepdims=True))).max(axis=1),
        ]
    ).round(9)
    # The best of the three ranks decides, and their sum breaks ties. The first permutation is the identity.
    ranks = (statistics[:, None, :] >= statistics[:, :, None]).sum(axis=2)
    combined = ranks.min(axis=0) * ranks.size + ranks.sum(axis=0)
    return float((combined <= combined[0]).mean())


def has_enough_permutations(design: Design, config: ModelConfig) -> bool:
    """Return whether the donors have enough distinct permutations for a p-value below `ALPHA`."""
    unit, block = _encode_donor_units(design)
    first, rng = find_first_indices(unit), np.random.default_rng(0)
    return len(permute_labels(design.is_target[first], block[first], rng, config.permutation_count)) >= 1 / ALPHA


def _compute_contrasts(matrix: DesignMatrix, permutations: np.ndarray) -> np.ndarray:
    """Return each permutation's contrast vector, orthogonal to the blocks and the covariates.

    All have the same norm. Otherwise the observed labels, which correlate most with the covariates, would have the
    noisiest statistic, and the test would reject too often.
    """
    labels, weights = permutations.T.astype(float), np.ones((permutations.shape[1], 1))
    residuals = matrix.residualize(labels, weights)
    norms = np.linalg.norm(residuals, axis=0) * np.linalg.norm(matrix.center_blocks(labels, weights), axis=0)
    return np.divide(residuals, norms, out=np.zeros_like(residuals), where=norms > 1e-6).T


def _remove_covariate_effects(matrix: DesignMatrix, values: np.ndarray) -> np.ndarray:
    """Subtract what the covariates explain under the null hypothesis, as Freedman and Lane do."""
    if not matrix.covariate_count:
        return values
    weights = np.ones((len(values), 1))
    return values - matrix.center_blocks(values, weights) + matrix.residualize(values, weights)


def _compute_whitened_moments(scores: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's mean and covariance, whitened by the mean covariance."""
    means = build_averaging_matrix(unit) @ scores
    members = np.split((scores - means[unit])[np.argsort(unit, kind="stable")], np.cumsum(np.bincount(unit))[:-1])
    covariances = np.stack([cells.T @ cells / max(len(cells) - 1, 1) for cells in members])
    pooled = covariances.mean(axis=0)
    whitening = np.linalg.inv(np.linalg.cholesky(pooled + compute_jitter(pooled)))
    return means @ whitening.T, whitening @ covariances @ whitening.T


def equalize_sample_sizes(design: Design, rng: np.random.Generator) -> Design:
    """Drop cells until the groups' samples have the same sizes: a smaller one is noisier, so not exchangeable."""
    unit, block = _encode_donor_units(design)
    first = find_first_indices(unit)
    sizes, is_target, block = np.bincount(unit), design.is_target[first], block[first]
    for mask in (block == code for code in np.unique(block)):
        if 0 < is_target[mask].sum() < mask.sum():
            sizes[mask] = match_quantiles(sizes[mask], is_target[mask])
    order = np.lexsort((rng.random(len(unit)), unit))
    rank_in_unit = np.arange(len(unit)) - np.searchsorted(unit[order], unit[order])
    return design.take(np.sort(order[rank_in_unit < sizes[unit[order]]]))


def _compute_welch_variance(values: np.ndarray, group_weights: list[np.ndarray]) -> np.ndarray:
    """Return Welch's variance of the difference in means. Patients differ from each other more than controls do."""
    total = np.full((len(group_weights[0]), values.shape[1]), 1e-12)
    for weights in group_weights:
        concentration = np.square(weights).sum(axis=1, keepdims=True)
        variance = np.maximum(weights @ values**2 - (weights @ values) ** 2, 0)
        total += variance * concentration / np.maximum(1 - concentration, 1e-3)
    return total


def _split_cells(design: Design, rng: np.random.Generator, config: ModelConfig) -> np.ndarray:
    """Split the cells into random units of about one size, each with one group, batch and covariate level."""
    level = np.zeros(len(design), int) if design.covariate_level is None else design.covariate_level
    index = np.zeros(len(design), int)
    for batch in np.unique(design.batch):
        groups = [np.flatnonzero((design.batch == batch) & (design.is_target == side)) for side in (False, True)]
        size = max(4, min(len(design) / config.permutation_block_count, min(map(len, groups)) / 4))
        for cells in (group[level[group] == code] for group in groups for code in np.unique(level[group])):
            index[rng.permutation(cells)] = np.arange(len(cells)) % max(1, round(len(cells) / size))
    return combine_codes(design.is_target, design.batch, level, index)


def _encode_donor_units(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's unit and exchangeability block: a paired donor, or else the donor's main batch."""
    donor = np.asarray(design.donor)
    is_paired, cell_counts = design.is_in_both_groups(donor), np.zeros((donor.max() + 1, design.batch.max() + 1), int)
    np.add.at(cell_counts, (donor, design.batch), 1)
    block = combine_codes(is_paired, np.where(is_paired, donor, cell_counts.argmax(axis=1)[donor]))
    return combine_codes(design.is_target, donor), block


def permute_labels(labels: np.ndarray, block: np.ndarray, rng: np.random.Generator, max_count: int) -> np.ndarray:
    """Return `labels`, then every other permutation within blocks, or a random sample if they exceed `max_count`."""
    blocks = [np.flatnonzero(block == code) for code in np.unique(block)]
    if prod(comb(len(units), int(labels[units].sum())) for units in blocks) <= max_count:
        choices = product(*(combinations(units, int(labels[units].sum())) for units in blocks))
        others = np.array([np.isin(np.arange(len(labels)), np.concatenate(choice)) for choice in choices])
        return np.vstack([labels, others[(others != labels).any(axis=1)]])
    permutations = np.tile(labels, (max_count, 1))
    for units in blocks:
        permutations[1:, units] = rng.permuted(permutations[1:, units], axis=1)
    return permutations


def _compute_unit_weights(in_group: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Weight the units of one group so that every block has the same weight in both groups."""
    size, group_size = np.bincount(block)[block], np.bincount(block, in_group[0])[block]
    weights = in_group * (size - group_size) / size
    return weights / weights.sum(axis=1, keepdims=True)
