"""Why each gene is in the panel: the one comparison that shows it best, and a sentence about it."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._stats.pseudobulk import ALL
from .tables import DisplayNames

MIN_Z, MIN_MINORITY_Z = 2, 3
MIN_LOG2_FOLD_CHANGE = 0.1
MIN_DETECTION_RATE, FULL_DETECTION_RATE = 0.1, 0.3
MIN_VARIANCE_RATIO = 1.1
MIN_SPECIFICITY, MARKER_SPECIFICITY = 1, 1.5  # above its usual log level


def find_reasons(
    effects: pd.DataFrame,
    naming: DisplayNames,
    genes: np.ndarray,
    roles: np.ndarray,
    is_ambient: np.ndarray,
    separated_states: np.ndarray,
) -> pd.DataFrame:
    """Return a row for each gene: its row of `effects`, with the state in words, a `direction` and a `reason`."""
    profiles = naming.profiles
    effects = _rank_effects(effects, profiles.config.fdr)
    # A change in ambient RNA is reported only where the gene has no other, beyond a single patient's.
    is_cell_intrinsic = effects["direction"].isin(["up", "down"]) & (effects["target_donors"] != 1) & ~is_ambient
    effects = effects.assign(is_ambient=is_ambient)
    effects.loc[is_ambient & is_cell_intrinsic.groupby(effects["gene"]).transform("any"), "priority"] = -1
    marked_state = profiles.states[profiles.specificity[:, genes].argmax(axis=0)]
    # A gene of many states is there for the two that it sets apart.
    is_broad = (
        (profiles.specificity[:, genes].max(axis=0) < MIN_SPECIFICITY)
        & (roles == "context")
        & (separated_states >= 0).all(axis=1)
    )
    is_broad &= marked_state != separated_states[:, 0]
    marked_state = np.where(is_broad, separated_states[:, 0], marked_state)
    gene = pd.Index(genes).get_indexer(effects["gene"])
    effects, gene = effects[gene >= 0], gene[gene >= 0]
    # A marker is described where it marks, and any other gene where it changes most clearly.
    is_relevant = np.where(roles[gene] == "context", effects["state"] == marked_state[gene], True)
    best = effects[is_relevant].sort_values("priority", kind="stable").drop_duplicates("gene", keep="last")
    rows = best.set_index("gene").reindex(genes)
    rows["state"] = rows["state"].fillna(pd.Series(np.where(roles == "context", marked_state, ALL), genes)).astype(int)
    rows["direction"] = np.where((roles == "contrast") | (rows["direction"] != "variable"), rows["direction"], "same")
    rows["direction"] = rows["direction"].fillna("same")
    is_changed = rows["direction"].isin(["up", "down"])
    rows["responding_donors"] = (rows["agreeing_donors"] * is_changed).mask(rows["direction"] == "variable")
    is_single_donor_state = (rows["target_donors"] == 1) & (profiles.all_cells.design.donor_counts[0] > 1)
    rows["one_donor"] = is_changed & ((rows["one_donor"] == 1) | is_single_donor_state) & (roles != "context")
    is_marker = (profiles.specificity[:, genes].max(axis=0) >= MARKER_SPECIFICITY) & profiles.is_counts
    rows["marks"] = np.where(is_marker & (profiles.all_cells.design.cell_type is not None), marked_state, ALL)
    rows["other_state"] = np.where(is_broad, separated_states[:, 1], ALL)
    rows["reason"] = [_format_reason(row, role, naming) for row, role in zip(rows.itertuples(), roles, strict=True)]
    return rows.assign(
        state=rows["state"].map(naming.states),
        condition=rows["condition"].map(naming.conditions).fillna(""),
    )


def _rank_effects(effects: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Give each row its direction, and its priority as the gene's reason."""
    cell_z, donor_z = (
        (effects["z"] * effects["sign"]).clip(lower=0).fillna(0),
        -ndtri(effects["pvalue"] / 2 + 1e-300),
    )
    z = donor_z.fillna(cell_z)
    size, detection = effects["log2_fold_change"].abs().fillna(1), effects.filter(like="detection_").max(axis=1)
    # Among many states, chance gives some gene a z of 2 in one. It seldom moves most of the donors too.
    in_most_donors = ~(effects["agreeing_donors"] <= effects["target_donors"] / 2)
    is_changed = (effects["qvalue"] < fdr) | (
        (z >= np.where(in_most_donors, MIN_Z, MIN_MINORITY_Z)) & (size >= MIN_LOG2_FOLD_CHANGE)
    )
    variable = (effects["variance_ratio"] > MIN_VARIANCE_RATIO) & (effects["detection_target"] >= MIN_DETECTION_RATE)
    direction = np.select(
        [is_changed & (effects["sign"] > 0), is_changed, variable], ["up", "down", "variable"], "same"
    )

    # "In all cells" is the reason only where most states agree. Otherwise it may be one state, or their mix.
    in_state, keys = effects["state"] != ALL, [effects["gene"], effects["condition"]]
    overall = (effects["sign"] * ~in_state).groupby(keys).transform("sum")
    agreeing, n_states = (
        x.groupby(keys).transform("sum") for x in (in_state & is_changed & (effects["sign"] == overall), in_state)
    )
    # Donors say that a change is real, and cells that an assay will see it.
    visible = cell_z * size.clip(upper=1.5) * (detection.fillna(0) / FULL_DETECTION_RATE).clip(upper=1)
    priority = donor_z.fillna(MIN_Z).abs() * np.sqrt(visible)
    priority *= np.where(in_state | (agreeing > n_states / 2), 1, np.where(agreeing > 0, 0.01, 0.5))
    priority += 1e3 * is_changed
    return effects.assign(direction=direction, priority=priority, is_mix=~in_state & (agreeing == 0) & (n_states > 1))


def _format_reason(row: Any, role: str, naming: DisplayNames) -> str:
    cells = _format_state(naming.states[row.state])
    if row.state in naming.profiles.reference_states and row.direction == "up":
        has_donors = not np.isnan(row.target_donors)
        subject = (
            f"{row.target_donors:.0f} patient{'s have' if row.target_donors > 1 else ' has'}"
            if has_donors
            else "the target has"
        )
        change = f"Marks {cells}, a state that only {subject}"
    elif row.direction in ("up", "down"):
        change = _format_change(row, cells, naming)
    elif row.direction == "variable":
        change = f"Varies more from cell to cell in the target, in {cells}"
    else:
        change = "The samples have too few cells to measure its change" if np.isnan(row.sign) else ""
    if role == "context":
        return (
            f"Marks {cells}"
            if row.other_state == ALL
            else f"Tells {cells} from {_format_state(naming.states[row.other_state])}"
        )
    if role == "included":
        return f"Included on request. {change}" if change else "Included on request"
    if role == "filler" and not row.qvalue < naming.profiles.config.fdr:
        return f"A best guess, within chance. {change}" if change else "A best guess: no change is shown"
    marker_note = "" if row.marks in (ALL, row.state) else f". Also marks {_format_state(naming.states[row.marks])}"
    return (change or "Follows a pattern that only the target's cells have") + marker_note


def _format_state(state: str) -> str:
    """Make "NK cells" of "NK", and "monocytes" of "monocyte"."""
    if re.search(r"(cell|cyte|blast|phage|phil|neuron|platelet|progenitor)s?$", state, re.IGNORECASE):
        return state.removesuffix("s") + "s"
    return state if "cell" in state.lower() else f"{state} cells"


def _format_change(row: Any, cells: str, naming: DisplayNames) -> str:
    fold = 2 ** abs(row.log2_fold_change)
    size = "" if np.isnan(fold) else " over 100-fold" if fold > 100 else f" {fold:.{1 if fold < 9.95 else 0}f}-fold"
    condition = f" in {naming.conditions[row.condition]}" if len(naming.conditions) > 2 else ""
    donors = (
        ""
        if np.isnan(row.target_donors)
        else f", in {row.agreeing_donors:.0f} of {row.target_donors:.0f} patient{'s' * int(row.target_donors > 1)}"
    )
    composition_note = ". No single state shows it, so it may reflect the mix of cells" if row.is_mix else ""
    ambient_note = ". It is faint there, and may be ambient RNA" if row.is_ambient else ""
    return f"{row.direction.capitalize()}{size} in {cells}{condition}{donors}{composition_note}{ambient_note}"
