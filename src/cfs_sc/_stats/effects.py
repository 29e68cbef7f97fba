"""The effects of some genes in each state and condition, with q-values over every eligible gene."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import stdtr

from .._arrays.sparse import replace_data, take_columns
from .._data.cells import CellSample
from .._preprocessing.preprocess import PreprocessedData
from .._preprocessing.states import get_reported_states
from .multiple_testing import compute_qvalues
from .pseudobulk import ALL, Pseudobulk
from .state_profiles import StateProfiles, sum_random_cells

COLUMNS = (
    *("gene", "state", "condition", "sign", "log2_fold_change", "pvalue", "z", "variance_ratio", "one_donor"),
    *("detection_target", "detection_background", "agreeing_donors", "target_donors", "background_donors"),
)


def estimate_effects(
    cells: CellSample, data: PreprocessedData, profiles: StateProfiles, genes: np.ndarray, eligible: np.ndarray
) -> pd.DataFrame:
    """Return a row for each state, condition and gene of `genes`, corrected for testing all `eligible` genes.

    The columns are those of `cfs.get.effects`, as codes, and a few more.
    """
    features, tested = _sum_cell_features(cells, data, genes), np.union1d(np.flatnonzero(eligible), genes)
    parts, tests, indices = [], [], np.searchsorted(tested, genes)
    design = profiles.all_cells.design
    has_states = len(profiles.states) > 1 or design.cell_type is not None
    for state in [ALL, *profiles.states.tolist() * has_states]:
        samples = profiles.select_samples(state)
        state_features = features.select_state(state, profiles.reference_states.get(state))
        for condition in np.unique(design.condition)[1:].tolist():
            if (model := profiles.build_model(samples, condition)) is None:
                continue
            changes, pvalues = model.estimate_fold_changes(genes), np.full(len(genes), np.nan)
            # A novel type differs from its reference type whatever the disease does.
            if model.is_testable and state not in profiles.reference_states:
                t, df = model.compute_t_statistics(tested)
                # Where one donor reverses the sign of the mean, the test is no evidence for the fold change.
                t[indices] *= np.sign(t[indices]) == changes.sign
                pvalues = 2 * stdtr(df, -np.abs(t[indices]))
                tests.append((np.abs(t[t != 0]).astype(np.float32), df))
            donor_factor = np.nan if model.design.donor is None else 1.0
            target_count, background_count = model.design.donor_counts
            part = _summarize_cells(state_features, condition) | {
                "gene": genes,
                "state": state,
                "condition": condition,
                "sign": changes.sign,
                "log2_fold_change": changes.log2_fold_change,
                "pvalue": pvalues,
                "agreeing_donors": donor_factor * changes.agreeing_counts,
                "target_donors": donor_factor * target_count,
                "background_donors": donor_factor * background_count,
                "one_donor": changes.one_donor,
            }
            parts.append({name: np.broadcast_to(column, len(genes)) for name, column in part.items()})
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts] or [np.zeros(0)]) for name in COLUMNS})
    return table.assign(qvalue=compute_qvalues(table["pvalue"].to_numpy(), tests, len(tested)))


def _sum_cell_features(cells: CellSample, data: PreprocessedData, genes: np.ndarray) -> Pseudobulk:
    """Sum the detections, the depth-matched values and their squares, as three blocks of columns."""
    counts, values = take_columns(cells.matrix, genes), take_columns(data.values, genes)
    features = sp.hstack([replace_data(counts, np.ones_like(counts.data)), values, values.power(2)], format="csr")
    return sum_random_cells(features, cells, get_reported_states(data.design, data.states)[0], cells.design)


def _summarize_cells(features: Pseudobulk, condition: int) -> dict[str, Any]:
    """Describe the two groups' cells. Their z-score helps to rank the states, but never gives a p-value."""
    groups = np.stack([features.design.condition == 0, features.design.condition == condition])
    weights = groups * features.population_counts / features.cell_counts
    sizes = np.maximum(groups @ features.cell_counts, 1)[:, None]
    with np.errstate(invalid="ignore"):
        means = weights @ features.sums / (weights @ features.cell_counts)[:, None]
    detection, mean, square = np.split(means, 3, axis=1)
    variance = np.maximum(square - mean**2, 0) + 1e-12
    return {
        "detection_target": np.minimum(detection[1], 1),
        "detection_background": np.minimum(detection[0], 1),
        "z": (mean[1] - mean[0]) / np.sqrt(variance.max(axis=0) / sizes.sum() + (variance / sizes).sum(axis=0)),
        "variance_ratio": variance[1] / variance[0],
    }
