"""The answers on the report's first screen."""

from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.forecast_summary import average_scores
from .._messages import ALPHA
from .._store import ALL_CELLS

MOST_NAMED = 5
# A smaller panel serves if it loses no more than this of either score.
SMALL_LOSS = 0.02
CLEAR_FOLD, LEAST_SHARE = 2, 0.02


def verdict(pvalue: float) -> str:
    """Say whether there is a contrast."""
    return "untested" if np.isnan(pvalue) else "contrast" if pvalue <= ALPHA else "none"


def state_rows(states: pd.DataFrame, effects: pd.DataFrame, panel: pd.DataFrame) -> pd.DataFrame:
    """Add to each state its number of changed panel genes, and the reasons that name it."""
    own = effects[effects["gene"].isin(panel["gene"])]
    changed = own[own["qvalue"] < ALPHA].groupby("state")["gene"].nunique()
    reasons = panel.loc[panel["role"] == "contrast", "state"].astype(str).value_counts()
    name = states["name"].astype(str)
    return states.assign(
        tested=name.isin(own.dropna(subset="qvalue")["state"]),
        n_changed=name.map(changed).fillna(0).astype(int),
        n_reasons=name.map(reasons).fillna(0).astype(int),
    )


def places(states: pd.DataFrame, effects: pd.DataFrame, panel: pd.DataFrame) -> dict[str, Any]:
    """Say in which states the genes change, and which states change in number."""

    def leading(column: str) -> list[tuple[str, int]]:
        rows = states[states[column] > 0].nlargest(MOST_NAMED, column)
        return list(zip(rows["name"], rows[column], strict=True))

    shares = states[["share_target", "share_background"]]
    moved = states[(shares.max(axis=1) > CLEAR_FOLD * shares.min(axis=1)) & (shares.max(axis=1) > LEAST_SHARE)]
    moved = moved.assign(gap=(moved["share_target"] - moved["share_background"]).abs()).nlargest(3, "gap")
    confirmed = effects[(effects["qvalue"] < ALPHA) & effects["gene"].isin(panel["gene"])]
    overall, in_states = confirmed["gene"].nunique(), confirmed.loc[confirmed["state"] != ALL_CELLS, "gene"].nunique()
    return {
        # A few confirmed genes would point away from where most of the panel differs.
        "changed": leading("n_changed") if 4 * in_states >= (panel["role"] == "contrast").sum() else [],
        "n_changed": int((states["n_changed"] > 0).sum()),
        "overall": overall,
        "reasons": leading("n_reasons"),
        "mix": moved.to_dict("records"),
    }


def outlook(table: pd.DataFrame, key: str) -> dict[str, Any] | None:
    """Read the panel's forecast: at its own size, in a weaker assay, and at the smallest size that does as well."""
    scores = average_scores(table)
    own = scores[scores["panel"] == key].sort_values(["sensitivity", "n_genes"], ascending=False)
    if own["auc"].isna().all():
        return None
    full, largest = own[own["sensitivity"] == own["sensitivity"].iloc[0]], own[own["n_genes"] == own["n_genes"].max()]
    best, rows = full.iloc[0], table[table["panel"] == key]
    serves = (full[["auc", "recall"]] >= best[["auc", "recall"]].astype(float) - SMALL_LOSS).all(axis=1)
    base = scores[(scores["n_genes"] == 0) & (scores["sensitivity"] == best["sensitivity"])]
    at_best = rows[(rows["n_genes"] == best["n_genes"]) & (rows["sensitivity"] == best["sensitivity"])]
    return {
        "best": best,
        "folds": at_best.groupby("fold")["auc"].mean().dropna().agg(["min", "max"]),
        "weak": largest.iloc[-1] if len(largest) > 1 else None,
        "smallest": full[serves.cummin()].iloc[-1],
        "next": full.iloc[1] if len(full) > 1 else None,
        "in_donors": (rows["held_out"] == "donors").all(),
        "unseen": rows["reselected"].all(),
        "base": base.iloc[0] if len(base) else None,
        "by_state": at_best.groupby("state")[["auc", "recall"]].mean().to_dict("index"),
    }
