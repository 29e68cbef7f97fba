"""Score panels by how well they predict a label in held-out target cells."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import recall_score, roc_auc_score

from .._messages import progress
from .panel_comparison import GeneSelection

COLUMNS = ["panel", "n_genes", "fold", "accuracy", "balanced_accuracy", "selected_on", "auc"]


def compute_accuracies(
    values: sp.csr_array,
    labels: np.ndarray,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    selections: Sequence[Mapping[str, GeneSelection]],
    base: np.ndarray,
    model: BaseEstimator,
) -> pd.DataFrame:
    """Return a row for each panel, measured together with the `base`, and each fold."""
    rows = []
    for name in progress(selections[0], "Classifying"):
        for fold, (panels, (train, test)) in enumerate(zip(selections, folds, strict=True)):
            # In column order, so that two lists of the same genes get the same score.
            features = values[:, np.union1d(base, panels[name].columns)].toarray()
            accuracy, balanced, auc = _score_classifier(
                clone(model).fit(features[train], labels[train]), features[test], labels[test]
            )
            rows.append((name, len(panels[name].columns), fold, accuracy, balanced, panels[name].selected_on, auc))
    return pd.DataFrame(rows, columns=COLUMNS)


def _score_classifier(
    model: BaseEstimator, features: np.ndarray, true_labels: np.ndarray
) -> tuple[float, float, float]:
    """Return the accuracy, and the mean recall and mean AUC of the labels that these cells have."""
    predicted, present, auc = model.predict(features), np.unique(true_labels), np.nan
    if len(present) > 1 and hasattr(model, "predict_proba"):
        probabilities = pd.DataFrame(model.predict_proba(features), columns=model.classes_)
        auc = roc_auc_score(true_labels[:, None] == present, probabilities.reindex(columns=present, fill_value=0))
    return np.mean(predicted == true_labels), recall_score(true_labels, predicted, labels=present, average="macro"), auc
