"""Adapt a model to an assay's detection efficiencies and background, and read each cell."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._config import MIN_CELL_COUNT, ModelConfig
from .features import CountTransform
from .panel_model import PanelModel, Prediction, apply_network

BLOCK_VALUE_COUNT = 2**21  # per dense block of cells
MIN_LEVEL = 0.005  # keeps a ratio of two means finite


class Calibration(NamedTuple):
    """The correction of each gene in one assay."""

    gains: np.ndarray  # multiply the counts
    offsets: np.ndarray  # are subtracted from the features


def predict_cells(model: PanelModel, values: sp.csr_array, config: ModelConfig) -> Prediction:
    """Read `values`, cells x the model's genes. A cell without any count gets NaN."""
    transform, is_empty = model._readout.transform, np.zeros(values.shape[0], bool)
    if transform is not None:
        is_empty = np.diff(values.indptr) == 0
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~is_empty))[: config.max_calibration_cells]
        gains, offsets = calibrate_assay(model, transform, values[np.sort(rows)].toarray(), config)
    block_size, parts = max(BLOCK_VALUE_COUNT // values.shape[1], 1), []
    for start in range(0, values.shape[0], block_size):
        block = values[start : start + block_size].toarray()
        if transform is not None:
            block = np.log1p(transform.normalize_counts(block * gains)) - offsets
        parts.append(apply_network(model, block))
    prediction = Prediction(*(np.concatenate(arrays, dtype=np.float32) for arrays in zip(*parts, strict=True)))
    for array in prediction:
        array[is_empty] = np.nan
    return prediction


def calibrate_assay(
    model: PanelModel, transform: CountTransform, counts: np.ndarray, config: ModelConfig
) -> Calibration:
    """Alternate between classifying the cells, and matching each gene to what cells of those classes should show."""
    readout, cell_count = model._readout, len(counts)
    gains = np.full(counts.shape[1], 1 / counts.mean(), np.float32)
    offsets, features = np.zeros_like(gains), np.log1p(transform.normalize_counts(counts * gains))
    # A few cells say little about a gene's efficiency.
    reliability = cell_count / (cell_count + MIN_CELL_COUNT)
    for _ in range(config.calibration_rounds):
        membership = _estimate_membership(apply_network(model, features - offsets), readout.count_profiles.shape[1])
        class_sizes = membership.sum(axis=0)
        expected = np.tensordot(class_sizes / cell_count, readout.count_profiles, 2)
        for _ in range(2):  # the depths change with the gains
            gains *= (expected + MIN_LEVEL) / (transform.normalize_counts(counts * gains).mean(axis=0) + MIN_LEVEL)
        typical_gain = np.exp(np.log(gains).mean())
        gains = typical_gain * (gains / typical_gain) ** (config.gain_damping * reliability)
        features = np.log1p(transform.normalize_counts(counts * gains))
        residual_sums = membership.sum(axis=2).T @ features
        residual_sums -= np.einsum("sk,skg->sg", class_sizes, readout.feature_profiles)
        offsets = reliability * _pool_residuals(residual_sums, class_sizes.sum(axis=1), config)
    return Calibration(gains, offsets)


def _estimate_membership(prediction: Prediction, group_count: int, iteration_count: int = 20) -> np.ndarray:
    """Return cells x states x groups. EM fits the states' proportions, so that an absent state gets no cells."""
    posteriors = likelihoods = prediction.state_probabilities
    for _ in range(iteration_count):
        posteriors = likelihoods * (posteriors.mean(axis=0) + 1e-9)
        posteriors /= posteriors.sum(axis=1, keepdims=True)
    groups = np.column_stack([1 - prediction.target_scores, prediction.target_scores])[:, :group_count]
    return posteriors[:, :, None] * groups[:, None]


def _pool_residuals(residual_sums: np.ndarray, state_sizes: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Average the states' mean residuals. With few states present, an offset cannot be told from their biology."""
    relative_sizes = np.square(state_sizes / state_sizes.mean() / config.present_state_size)
    presence = relative_sizes / (1 + relative_sizes)
    coverage = min(presence.mean() / config.full_state_coverage, 1)
    return (coverage**2 * presence / presence.sum() / (state_sizes + 1e-6)) @ residual_sums
