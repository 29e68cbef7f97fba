"""Summaries of the table that `cfs.tl.evaluate` returns without a label."""

import pandas as pd

MEASURES = ["auc", "recall"]


def is_forecast(table: object) -> bool:
    """Return whether `table` is a forecast, and not scores against a label."""
    return isinstance(table, pd.DataFrame) and {"state", "sensitivity", *MEASURES} <= set(table.columns)


def average_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Average over states and then over folds, for each panel, sensitivity and size."""
    keys = ["panel", "sensitivity", "n_genes"]
    return table.groupby([*keys, "fold"], sort=False)[MEASURES].mean().groupby(keys, sort=False).mean().reset_index()
