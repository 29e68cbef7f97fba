"""Forecast how well each panel separates the groups and the states in held-out donors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.moments import build_averaging_matrix, compute_covariance
from .._arrays.sparse import take_columns
from .._config import MIN_CELL_COUNT, ModelConfig
from .._preprocessing.depth import compute_depths, downsample_counts, log_normalize
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._selection.training_set import reduce_base

COLUMNS = ["panel", "n_genes", "sensitivity", "fold", "state", "auc", "recall"]


@dataclass(frozen=True)
class Fold:
    """One fold of a forecast."""

    train: Design
    test: Design
    panels: Mapping[str, Sequence[tuple[int, np.ndarray]]]  # by name: for each size, the columns that it adds
    base: np.ndarray


def compute_forecast(
    data: PreprocessedData,
    state: np.ndarray,
    folds: Sequence[Fold],
    sensitivities: Sequence[float],
    classifier: BaseEstimator | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return a row for each panel, size, sensitivity, fold and state."""
    all_panels = [panel for fold in folds for sizes in fold.panels.values() for _, panel in sizes]
    genes = np.unique(np.concatenate([folds[0].base, *all_panels]))
    rows = []
    for sensitivity in sensitivities:
        values = _simulate_assay(data, genes, sensitivity, rng)
        for fold_index, fold in enumerate(folds):
            train, test = (design.take(state[design.rows] >= 0) for design in (fold.train, fold.test))
            label = combine_codes(state[train.rows], train.condition)
            classes = train.take(find_first_indices(label))
            base = reduce_base(
                values, np.searchsorted(genes, fold.base), train.rows, label, data.config.max_model_base_genes
            )
            for name, sizes in fold.panels.items():
                for size, panel in sizes:
                    features = values[:, np.union1d(base, np.searchsorted(genes, panel))].tocsr()
                    probabilities = _predict_probabilities(
                        features[train.rows].toarray(), label, features[test.rows].toarray(), classifier, data.config
                    )
                    scores = _score_states(
                        probabilities, state[classes.rows], classes.is_target, state[test.rows], test
                    )
                    rows += [(name, size, sensitivity, fold_index, *score) for score in scores]
    return pd.DataFrame(rows, columns=COLUMNS)


def _simulate_assay(
    data: PreprocessedData, genes: np.ndarray, sensitivity: float, rng: np.random.Generator
) -> sp.csc_array:
    """Return the log values of an assay that detects the fraction `sensitivity` of the counts."""
    if data.counts is None:
        return take_columns(data.values, genes).tocsc()
    counts, rates = take_columns(data.counts, genes), np.full(len(data.design), float(sensitivity))
    counts = downsample_counts(counts, rates, np.ones(len(genes), bool), rng)
    return log_normalize(counts, compute_depths(data.counts, data.signal)).tocsc()


def _predict_probabilities(
    train: np.ndarray, label: np.ndarray, test: np.ndarray, classifier: BaseEstimator | None, config: ModelConfig
) -> np.ndarray:
    """Return each test cell's class probabilities, by default from linear discriminant analysis."""
    if classifier is not None:
        return clone(classifier).fit(train, label).predict_proba(test)
    sizes = np.bincount(label)
    means = build_averaging_matrix(label).astype(np.float32) @ train
    within = compute_covariance(train - means[label], (1 / (sizes + MIN_CELL_COUNT)).astype(np.float32)[label])
    within += (config.discriminant_shrinkage * np.diag(within).mean() + 1e-12) * np.eye(len(within), dtype=np.float32)
    coefficients = np.linalg.solve(within, means.T)
    # The prior is uniform, except for classes with too few cells to be learned.
    log_prior = np.log(sizes / (sizes + MIN_CELL_COUNT))
    return softmax(test @ coefficients - (means * coefficients.T).sum(axis=1) / 2 + log_prior, axis=1)


def _score_states(
    probabilities: np.ndarray, class_state: np.ndarray, class_is_target: np.ndarray, state: np.ndarray, test: Design
) -> Iterator[tuple[int, float, float]]:
    """Yield each state, the AUC of target against background in it, and its recall."""
    target_probability = probabilities @ class_is_target
    predicted = (probabilities @ (class_state[:, None] == np.arange(class_state.max() + 1))).argmax(axis=1)
    for code in np.unique(state).tolist():
        cells = state == code
        auc = _compute_auc(target_probability[cells], test.is_target[cells], test.batch[cells])
        yield code, auc, float(np.mean(predicted[cells] == code))


def _compute_auc(target_probability: np.ndarray, is_target: np.ndarray, batch: np.ndarray) -> float:
    """Compare only cells of one batch, so that predicting the batch does not count. NaN for too few cells."""
    u_statistic = pair_count = 0.0
    compared = np.zeros(2, int)
    for cells in (batch == value for value in np.unique(batch)):
        n_background, n_target = sizes = np.bincount(is_target[cells], minlength=2)
        u_statistic += rankdata(target_probability[cells])[is_target[cells]].sum() - n_target * (n_target + 1) / 2
        pair_count += n_target * n_background
        compared += sizes * sizes.all()
    return u_statistic / pair_count if compared.min() >= MIN_CELL_COUNT else np.nan
