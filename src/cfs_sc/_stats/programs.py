"""Programs, the directions that vary only in the target, and the subtypes that they form."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from .._arrays.kmeans import cluster_points, find_nearest_centers
from .._arrays.moments import build_averaging_matrix, center_within, compute_covariance
from .._config import MIN_CELL_COUNT, ModelConfig
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .comparison import compare_groups, compute_shrinkage_weights
from .pseudobulk import Pseudobulk


@dataclass(frozen=True)
class Programs:
    """Directions in which target cells differ from one another more than background cells do."""

    axes: np.ndarray  # components x programs
    strength: np.ndarray  # per program, from 0 to 1

    def compute_scores(self, data: PreprocessedData, design: Design) -> np.ndarray:
        """Return each cell's score on each program, relative to the mean of its stratum."""
        return center_within(data.components[design.rows], design.stratum) @ self.axes

    def normalize_scores(self, scores: np.ndarray) -> np.ndarray:
        """Shorten long score vectors, so that clustering follows their direction more than their norm."""
        points = scores * self.strength
        return points / np.sqrt(np.square(points).sum(axis=1, keepdims=True) + self.strength @ self.strength / 2)

    def assign_subtypes(self, scores: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Return each cell's nearest center."""
        if not len(centers):
            return np.zeros(len(scores), int)
        return find_nearest_centers(self.normalize_scores(scores), centers)


def find_programs(data: PreprocessedData, design: Design) -> Programs:
    """Solve ``C_target v = λ C_background v``, and weight each direction by how far λ exceeds chance."""
    centered = center_within(data.components[design.rows], design.stratum)
    target, background = (
        compute_covariance(centered, design.weights * group) for group in (design.is_target, ~design.is_target)
    )
    jitter = compute_jitter(target + background)
    ratios, axes = eigh(target + jitter, background + jitter)
    # About the largest ratio that two Gaussian samples of these sizes reach.
    null_ratio = (1 + np.sqrt(len(ratios) * design.sampling_variance)) ** 2
    keep = (ratios > null_ratio) & data.config.use_programs
    axes = axes[:, keep] / np.sqrt(ratios[keep])
    return Programs(axes, (1 - null_ratio / ratios[keep]) * compute_recurrence(centered @ axes, design, data.config))


def compute_jitter(covariance: np.ndarray) -> np.ndarray:
    """Return a small diagonal that keeps variance ratios finite where one group is constant."""
    return np.diag(1e-3 * np.diag(covariance) + 1e-9 * np.trace(covariance) + 1e-20)


def compute_recurrence(scores: np.ndarray, design: Design, config: ModelConfig) -> np.ndarray:
    """Return from 0 to 1 how clearly the target's excess variance goes beyond one donor, or a few outlying cells."""
    comparison = compare_groups(Pseudobulk.with_squares(scores**2, design.reset_rows()), 0, config, moderate=False)
    if comparison is None:
        return np.zeros(scores.shape[1])
    return compute_shrinkage_weights(config.recurrence_z_scale * np.maximum(comparison.z, 0), config)


def compute_program_z_scores(
    values: np.ndarray, genes: np.ndarray, scores: np.ndarray, data: PreprocessedData, design: Design
) -> tuple[np.ndarray, float]:
    """Return z-scores for a change of each of `genes`, dense in `values`, along each program, and their df.

    Values are relative to the background of their state: a marker of the state in which a program is active
    correlates with the program, yet has not changed. A change must also hold without the gene's ambient counts.
    """
    state, config = data.states.shared[design.rows], data.config
    expected = build_averaging_matrix(state, ~design.is_target + 1e-6).astype(np.float32) @ values
    residuals, scores = values - expected[state], scores.astype(np.float32)
    ambient = np.flatnonzero(data.is_ambient[:, genes].any(axis=0))
    residuals = np.hstack([residuals, residuals[:, ambient] * ~data.is_ambient[:, genes[ambient]][state]])
    sizes = np.bincount(design.stratum)
    sums = np.empty((scores.shape[1], 2, len(sizes), residuals.shape[1]), np.float32)
    for stratum, cells in enumerate(np.split(np.argsort(design.stratum, kind="stable"), np.cumsum(sizes)[:-1])):
        centered = residuals[cells] - residuals[cells].mean(axis=0)
        score_squares, squares = np.square(scores[cells]), np.square(centered)
        # The products' observed variance penalizes a few strong responders. Their variance under independence
        # ignores that a cell can be noisy in every gene. Use the geometric mean of both.
        independent = np.outer(score_squares.mean(axis=0), squares.sum(axis=0))
        sums[:, 0, stratum] = scores[cells].T @ centered
        sums[:, 1, stratum] = np.sqrt(score_squares.T @ squares * independent)
    z, df = np.zeros((scores.shape[1], residuals.shape[1])), np.inf
    for program, (product_sums, square_sums) in enumerate(sums):
        pseudobulk = Pseudobulk.from_strata(design, product_sums, square_sums)
        if (comparison := compare_groups(pseudobulk, config.variance_floor**2 * data.ridge, config)) is not None:
            z[program], df = comparison.z, comparison.df
    z, z_without_ambient = np.split(z, [len(genes)], axis=1)
    z[:, ambient] = np.where(np.abs(z_without_ambient) < np.abs(z[:, ambient]), z_without_ambient, z[:, ambient])
    return z, df


def find_subtype_centers(
    programs: Programs, scores: np.ndarray, rng: np.random.Generator, config: ModelConfig
) -> np.ndarray:
    """Cluster the target cells that have these `scores`, and return the centers."""
    points, count = programs.normalize_scores(scores), min(config.subtype_count, len(scores) // MIN_CELL_COUNT)
    return build_averaging_matrix(cluster_points(points, count, rng, restarts=config.subtype_restarts)) @ points
