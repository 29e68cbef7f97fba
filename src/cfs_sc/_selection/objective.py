"""Build the objective that a panel maximizes, on a set of candidate genes."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays.codes import combine_codes
from .._arrays.moments import center_within, compute_moments
from .._arrays.ranking import interleave_rankings, rank_genes
from .._arrays.sparse import take_columns
from .._config import MIN_CELL_COUNT, ModelConfig
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._stats.cluster_pairs import ClusterPairs, find_cluster_pairs
from .._stats.comparison import compute_pvalues, compute_shrinkage_weights
from .._stats.mean_differences import MeanDifferences, estimate_mean_differences
from .._stats.multiple_testing import find_discoveries
from .._stats.programs import Programs, compute_program_z_scores, find_programs, find_subtype_centers
from .._stats.pseudobulk import ALL
from .base_panel import BasePanelProjection, project_base_panel
from .covariance import Covariance, estimate_covariances
from .fold_weights import compute_fold_weights
from .slots import Slots
from .terms import DifferenceTerm, ObjectiveTerm, ProgramTerm, SeparationTerm, compute_explained_fraction


class GeneConstraints(NamedTuple):
    """The genes that a panel may or must use."""

    eligible: np.ndarray  # per gene: it may be selected
    is_donor_specific: np.ndarray  # per gene: it may be selected only as a marker
    base: np.ndarray  # columns that the assay measures already
    included: np.ndarray  # columns that take the first slots


@dataclass(frozen=True)
class Objective:
    """The terms, the candidates, and the statistics that they were built from."""

    genes: np.ndarray  # per candidate: its column in the matrix. The included genes come first
    eligible: np.ndarray  # per candidate
    difference_term: DifferenceTerm  # a vector for each contrast of `mean_differences`
    program_term: ProgramTerm
    subtype_term: SeparationTerm
    context_term: SeparationTerm  # its clusters are the shared states
    base: BasePanelProjection
    ridge: float
    evidence: np.ndarray  # per candidate, from 0 to 1: how clearly the gene itself has changed
    fold_weights: np.ndarray  # per candidate: a factor of its gain in `difference_term`
    is_changed: np.ndarray  # per candidate: that change is significant
    is_marker: np.ndarray  # per candidate
    mean_differences: MeanDifferences
    programs: Programs
    subtype_centers: np.ndarray
    scores: np.ndarray  # per gene of the matrix: the fraction of the contrast that it explains alone
    salience: np.ndarray  # per gene of the matrix: that fraction under the next assay's noise
    config: ModelConfig

    @property
    def terms(self) -> dict[str, ObjectiveTerm]:
        """The terms that have vectors, by name. All but ``"context"`` describe the contrast."""
        terms = {
            "difference": self.difference_term,
            "program": self.program_term,
            "subtype": self.subtype_term,
            "context": self.context_term,
        }
        return {name: term for name, term in terms.items() if len(term)}


def build_objective(
    data: PreprocessedData, design: Design, constraints: GeneConstraints, slots: Slots, rng: np.random.Generator
) -> Objective:
    """Build the objective on the cells of `design`."""
    config, ridge = data.config, data.ridge
    state, is_target = data.states.shared[design.rows], design.is_target
    # Each state of each sample has about the same weight.
    unit = combine_codes(state, design.sample)
    cell_weights = 1 / (np.bincount(unit) + MIN_CELL_COUNT)[unit]

    differences, programs = estimate_mean_differences(data, design), find_programs(data, design)
    program_scores = programs.compute_scores(data, design)
    loadings, target_variance = _compute_program_loadings(data, design, program_scores)
    program_weights, subtype_weight, context_weight = _compute_term_weights(design, programs, config)
    target_scores = program_scores[is_target]
    centers = find_subtype_centers(programs, target_scores, rng, config) if subtype_weight else target_scores[:0]
    subtype = combine_codes(programs.assign_subtypes(target_scores, centers))
    subtype_pairs = find_cluster_pairs(data, design.rows[is_target], subtype, None)
    in_context = (data.states.novel[design.rows] < 0) & slots.has_context
    state_pairs = find_cluster_pairs(data, design.rows[in_context], state[in_context], cell_weights[in_context])
    if design.cell_type is None:
        state_pairs = state_pairs.keep_distinct(config)

    distances = differences.shrunken**2 / (differences.variance + ridge)
    explained = loadings**2 / (target_variance + ridge)
    rankings = [distances, (differences.weights @ distances)[None], (program_weights @ explained)[None], explained]
    rankings += [subtype_pairs.distances, state_pairs.distances]
    genes = _list_candidates(rankings, constraints, slots.gene_count, config)
    values = take_columns(data.values, genes, design.rows).toarray()
    evidence, is_changed = _compute_evidence(data, design, differences, programs, genes, values)

    vectors = [differences.shrunken, loadings, subtype_pairs.differences, state_pairs.differences]
    base = project_base_panel(data, design, constraints.base, vectors)
    if base.rank:
        values = np.hstack([take_columns(data.values, base.genes, design.rows) @ base.axes, values])
    by_state, in_target, by_subtype = _estimate_term_covariances(data, design, values, cell_weights, subtype, base.rank)
    if base.rank:
        unresolved = state_pairs.take(_find_unresolved_pairs(state_pairs, by_state, base, data))
        context_weight *= unresolved.cluster_count / max(state_pairs.cluster_count, 1)
        state_pairs = unresolved
    context_weight *= len({contrast.condition for contrast in differences.contrasts}) ** 0.5

    def restrict_vectors(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return vectors[:, genes], base.project_vectors(vectors)

    def build_separation_term(pairs: ClusterPairs, covariances: dict[int, Covariance], weight: float) -> SeparationTerm:
        weights = np.full(pairs.cluster_count, weight / max(pairs.cluster_count, 1))
        return SeparationTerm(*restrict_vectors(pairs.differences), pairs.clusters, covariances, weights, config)

    is_marker = state_pairs.distances[:, genes].max(axis=0, initial=0) >= config.marker_distance
    if design.cell_type is None:
        # Clusters can split a cell type by a covariate.
        is_marker &= ~differences.follows_covariates[genes]
    contrast_states = np.array([[contrast.state] * 2 for contrast in differences.contrasts])
    scores = differences.weights @ compute_explained_fraction(differences.shrunken**2 / (differences.variance + 1e-30))
    scores += program_weights @ np.minimum(loadings**2 / (target_variance + 1e-30), 1)
    return Objective(
        genes=genes,
        eligible=constraints.eligible[genes],
        difference_term=DifferenceTerm(
            *restrict_vectors(differences.shrunken), contrast_states, by_state, differences.weights, config
        ),
        program_term=ProgramTerm(
            *restrict_vectors(loadings), np.zeros((len(loadings), 2), int), in_target, program_weights, config
        ),
        subtype_term=build_separation_term(subtype_pairs, by_subtype, subtype_weight),
        context_term=build_separation_term(state_pairs, by_state, context_weight),
        base=base,
        ridge=ridge,
        evidence=evidence * ~constraints.is_donor_specific[genes],
        fold_weights=compute_fold_weights(data, design, genes, differences),
        is_changed=is_changed & ~constraints.is_donor_specific[genes],
        is_marker=is_marker,
        mean_differences=differences,
        programs=programs,
        subtype_centers=centers,
        scores=data.informative * scores / (differences.weights.sum() + program_weights.sum()),
        salience=differences.weights @ compute_explained_fraction(distances) + program_weights @ explained,
        config=config,
    )


def _compute_program_loadings(
    data: PreprocessedData, design: Design, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's covariance with each program's `scores` in the target, and its variance there."""
    is_target, weighted = design.is_target, np.zeros((len(data.design), scores.shape[1]), np.float32)
    weighted[design.rows] = scores * (design.weights * is_target)[:, None]
    variance = compute_moments(data.values, None, design.weights[is_target], design.rows[is_target]).variance[0]
    return (data.values.T @ weighted).T * data.informative, variance


def _compute_term_weights(design: Design, programs: Programs, config: ModelConfig) -> tuple[np.ndarray, float, float]:
    """Return the weights of each program, of the subtypes and of the context."""
    strength, weight, subtype_weight = programs.strength, config.program_weight / design.min_donor_count**0.5, 0.0
    if design.donor is None:
        weight = config.program_weight_without_donors
        # One program makes a gradient, so subtypes are weighted by the strength of the others.
        subtype_weight = config.subtype_weight * weight * min(np.square(np.sort(strength)[:-1]).sum(), 1)
    return weight * strength / max(strength.sum(), 1), subtype_weight, config.context_weight * max(weight, 1)


def _list_candidates(
    rankings: list[np.ndarray], constraints: GeneConstraints, gene_count: int, config: ModelConfig
) -> np.ndarray:
    """Return the included genes, then the best single genes of each row of each ranking, interleaved."""
    count = config.candidates_per_ranking + gene_count
    merged = (
        interleave_rankings((rank_genes(row, constraints.eligible, count) for row in scores), count)
        for scores in rankings
    )
    genes = interleave_rankings(merged, config.max_extra_candidates + gene_count)
    return np.concatenate([constraints.included, genes[~np.isin(genes, constraints.included)]])


def _compute_evidence(
    data: PreprocessedData,
    design: Design,
    differences: MeanDifferences,
    programs: Programs,
    genes: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how clearly each candidate itself has changed, and whether that is significant."""
    config = data.config
    if not config.require_evidence:
        return np.ones(len(genes)), np.ones(len(genes), bool)
    z, df = compute_program_z_scores(values, genes, programs.compute_scores(data, design), data, design)
    z *= data.informative[genes] * np.minimum(programs.strength / config.full_program_strength, 1)[:, None] ** 0.25
    # A covariate that raises a gene also raises its variance, which looks like a program and is not linear. Such a
    # gene therefore needs a significant adjusted mean difference.
    follows_covariates, is_changed = differences.follows_covariates[genes], differences.is_changed[genes]
    z[:, follows_covariates] = 0
    for row in z:
        is_changed |= find_discoveries(compute_pvalues(row, df, config) * data.informative.sum(), config)
    weights = np.vstack([differences.shrinkage_weights[:, genes], compute_shrinkage_weights(z, config)]).max(axis=0)
    return weights * np.where(is_changed, 1, config.unproven_weight * ~follows_covariates), is_changed


def _estimate_term_covariances(
    data: PreprocessedData, design: Design, values: np.ndarray, weights: np.ndarray, subtype: np.ndarray, base_rank: int
) -> tuple[dict[int, Covariance], dict[int, Covariance], dict[int, Covariance]]:
    """Return the covariances in each state and in `ALL` cells, in the target's samples, and in each subtype."""
    state, is_target, pooled = data.states.shared[design.rows], design.is_target, np.zeros(len(design), int)
    estimate = partial(estimate_covariances, config=data.config, base_rank=base_rank)
    by_state = estimate(
        center_within(values, combine_codes(state, is_target), weights), weights, state, data.states.shared_count
    )
    by_state[ALL] = estimate(center_within(values, is_target.astype(int), weights), weights, pooled, 1)[0]
    target, by_subtype = center_within(values[is_target], design.stratum[is_target]), {}
    if subtype.any():
        by_subtype = estimate(center_within(target, subtype), np.ones(len(subtype)), subtype, subtype.max() + 1)
    return by_state, estimate(target, design.weights[is_target], pooled[is_target], 1), by_subtype


def _find_unresolved_pairs(
    pairs: ClusterPairs, covariances: dict[int, Covariance], base: BasePanelProjection, data: PreprocessedData
) -> np.ndarray:
    """Mark the pairs of states that the base panel does not separate."""
    distances = np.zeros(len(pairs.clusters))
    for i, (vector, (first, second)) in enumerate(
        zip(base.project_vectors(pairs.differences), pairs.clusters, strict=True)
    ):
        covariance = (covariances[first].base + covariances[second].base) / 2 + data.ridge * np.eye(base.rank)
        distances[i] = vector @ np.linalg.solve(covariance, vector)
    return distances < data.config.separated_distance
