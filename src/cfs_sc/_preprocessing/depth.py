"""Give the groups the same sequencing depth, and take logs."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import isotonic_regression
from scipy.special import kolmogi

from .._arrays.codes import combine_codes
from .._arrays.kernels import kernel
from .._arrays.sparse import replace_data
from .._config import ModelConfig
from .._messages import ALPHA
from .._request.design import Design

TARGET_SUM = 10_000  # of the normalized values that users see
# A larger expected loss is drawn from the binomial's normal approximation.
MAX_EXACT_LOSS = 50


def compute_depths(counts: sp.csr_array, signal: np.ndarray) -> np.ndarray:
    """Sum each cell's counts over the signal genes."""
    return counts @ signal.astype(np.float32)


def log_normalize(counts: sp.csr_array, depth: np.ndarray, target_sum: float | None = None) -> sp.csr_array:
    """Return log1p of the counts, with each cell scaled from its `depth` to `target_sum`: by default the median."""
    scale = np.float32(target_sum or np.median(depth)) / np.where(depth > 0, depth, np.float32(1))
    data = np.empty(len(counts.data), np.result_type(scale))
    _scale_rows(counts.indptr, counts.data, scale, data)
    return replace_data(counts, np.log1p(data, out=data))


@kernel
def _scale_rows(indptr: np.ndarray, data: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for row, factor in enumerate(scale):
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            out[i] = max(data[i] * factor, 0)


def match_depths(
    counts: sp.csr_array,
    design: Design,
    signal: np.ndarray,
    state: np.ndarray | None,
    rng: np.random.Generator,
    config: ModelConfig,
) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Match the depths within each `state`. Return log values, counts, and each cell's retention rate."""
    state, rates = np.zeros(len(design), int) if state is None else state, np.ones(len(design))
    if config.match_depth:
        rates = compute_retention_rates(compute_depths(counts, signal), design, state + 1, rng, config)
    counts = downsample_counts(counts, rates, signal, rng)
    return log_normalize(counts, compute_depths(counts, signal)), counts, rates


def match_quantiles(values: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Lower values until both groups have one distribution: at each quantile, that of the lower group."""
    result = values.astype(float)
    for group in (is_target, ~is_target):
        quantiles = (values[group].argsort(kind="stable").argsort() + 0.5) / group.sum()
        others = np.sort(values[~group])
        other_quantiles = (np.arange(len(others)) + 0.5) / len(others)
        result[group] = np.minimum(values[group], np.interp(quantiles, other_quantiles, others))
    return result


def compute_retention_rates(
    depth: np.ndarray, design: Design, state: np.ndarray, rng: np.random.Generator, config: ModelConfig
) -> np.ndarray:
    """Return the fraction of its counts that each cell keeps. Depth is relative to the median of the cell's state."""
    log_depth = pd.Series(np.log(np.maximum(depth, 1e-30)), dtype=float)
    log_depth -= log_depth.groupby(state).transform("median")
    offset = log_depth.groupby(design.stratum).median()
    excess = np.maximum(offset.to_numpy() - offset.quantile(config.reference_depth_quantile, "lower"), 0)
    matched = log_depth.to_numpy() - excess[design.stratum]
    for block in (design.batch, combine_codes(state, design.batch)):
        for cells in log_depth.groupby(block).indices.values():
            cells = cells[np.argsort(matched[cells], kind="stable")]
            if _has_depth_difference(design.is_target[cells]):
                matched[cells] = _match_log_depths(matched[cells], design.is_target[cells], rng)
    return np.exp(matched - log_depth.to_numpy())


def _has_depth_difference(is_target: np.ndarray) -> bool:
    """Run a Kolmogorov-Smirnov test on cells sorted by depth. Matching a chance difference would waste counts."""
    background_count, target_count = np.bincount(is_target, minlength=2)
    statistic = np.abs(np.cumsum(np.where(is_target, background_count, -target_count))).max()
    return bool(statistic > kolmogi(ALPHA) * np.sqrt(float(target_count) * background_count * len(is_target)))


def _match_log_depths(log_depth: np.ndarray, is_target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Match the groups' ascending log depths."""
    reduction, log_depth = log_depth - match_quantiles(log_depth, is_target), log_depth.copy()
    for group in (is_target, ~is_target):
        # A shallow lane in the other group affects cells of any size, not only the smallest.
        lane_effect = isotonic_regression(reduction[group], increasing=False).x
        log_depth[group] -= rng.permutation(lane_effect - lane_effect.min())
    return match_quantiles(log_depth, is_target)


def downsample_counts(
    counts: sp.csr_array, rates: np.ndarray, signal: np.ndarray, rng: np.random.Generator
) -> sp.csr_array:
    """Keep each count with its cell's rate. A fractional count is kept or lost as one.

    Features outside `signal` are only scaled, so that their presence cannot change the draws for the rest.
    """
    return replace_data(counts, _downsample_rows(counts.indptr, counts.indices, counts.data.copy(), rates, signal, rng))


@kernel
def _downsample_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rates: np.ndarray,
    signal: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    for row, rate in enumerate(rates):
        if rate >= 1:
            continue
        # One geometric draw gives the number of counts until the next loss, so retained counts cost no draw.
        mean_gap = -1 / np.log(max(rate, 1e-30))
        gap = np.floor(mean_gap * rng.standard_exponential())
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if not signal[np.uint32(indices[i])]:
                data[i] *= rate
                continue
            count = max(np.ceil(data[i]), 0)
            gap -= count
            if gap >= 0:
                continue
            loss = 0.0
            if count * (1 - rate) > MAX_EXACT_LOSS:
                loss = np.rint(count * (1 - rate) + np.sqrt(count * rate * (1 - rate)) * rng.standard_normal())
                gap = np.floor(mean_gap * rng.standard_exponential())
            while gap < 0:
                loss += 1
                gap += 1 + np.floor(mean_gap * rng.standard_exponential())
            data[i] = data[i] * max(count - loss, 0) / count
    return data
