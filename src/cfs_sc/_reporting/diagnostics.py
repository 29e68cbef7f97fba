"""Messages about depth matching and the permutation test."""

import warnings
from dataclasses import replace

import numpy as np

from .._config import ModelConfig
from .._messages import ALPHA, NoContrastWarning, log_info, log_warning
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._stats.permutation import has_enough_permutations
from .._wording import arg


def report_depth_matching(data: PreprocessedData) -> dict[str, float]:
    """Log and return the fraction of its counts that each group kept."""
    is_target = data.design.is_target
    target, background = (float(data.retention_rates[group].mean()) for group in (is_target, ~is_target))
    if data.counts is not None:
        log_info(f"To match depths, the target kept {target:.0%} of its counts and the background {background:.0%}.")
    return {"target_counts_kept": target, "background_counts_kept": background}


def warn_about_pvalue(pvalue: float, requested: Design, sampled: Design, config: ModelConfig) -> None:
    """Warn if `pvalue` is missing or not significant."""
    replicates = "cells" if requested.donor is None else "donors"
    if np.isnan(pvalue):
        cause = _explain_missing_pvalue(requested, sampled, config)
        log_warning(f"Too few {replicates} to test for a contrast, so the p-value is missing: {cause}")
    elif pvalue > ALPHA:
        message = (
            f"The target does not differ from the background by more than chance (p = {pvalue:.2f}, with "
            f"{replicates} as replicates). The panel may be noise: check the groups."
        )
        warnings.warn(message, NoContrastWarning, stacklevel=4)


def _explain_missing_pvalue(requested: Design, sampled: Design, config: ModelConfig) -> str:
    if requested.donor is None:
        return "the batches are too small."
    counts = "the target has {} and the background {}".format(*requested.donor_counts)
    if sampled.covariate_table is not None and has_enough_permutations(sampled, config):
        return f"{counts}, and the covariates leave no degrees of freedom. Remove one from {arg('covariate_keys')}."
    if not has_enough_permutations(replace(requested, batch=np.zeros_like(requested.batch)), config):
        return f"{counts}. It takes three donors in each group, or five who are in both."
    if len(np.unique(requested.batch)) == 1:
        return "only {} of the target and {} of the background have usable cells.".format(*sampled.donor_counts)
    return (
        f"{counts}, but donors are compared only within a batch, and too few share one with the other group. "
        f"Merge the batches, or leave out {arg('batch_key')}."
    )
