"""The tables that say why each gene is in a panel."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays.ranking import rank_genes
from .._evaluation.explained import compute_explained_curve
from .._pipeline import Result
from .._preprocessing.states import get_reported_states
from .._request.design import Legend
from .._request.gene_classes import HLA, STRESS, named_like
from .._request.gene_lists import GeneLists
from .._request.spelling import without_version
from .._stats.effects import estimate_effects
from .._stats.pseudobulk import ALL
from .backups import find_backups, find_separated_states
from .embedding import build_embedding_table
from .reasons import find_reasons
from .tables import (
    DisplayNames,
    build_effects_table,
    build_states_table,
    build_stored_table,
    compute_donor_levels,
    find_single_donor_genes,
)


def build_evidence_tables(result: Result, lists: GeneLists, legend: Legend, seed: int) -> dict[str, Any]:
    """Return the stored tables of the panel, its effects, the states, any donors, and the cells' embedding."""
    objective, genes, roles = result.panel.objective, result.panel.genes, result.panel.path.roles
    naming = DisplayNames(result.profiles, legend, lists.names)
    backups = find_backups(objective, result.panel.path)
    reported_genes = pd.unique(np.concatenate([genes, *backups]))
    effects = estimate_effects(result.cells, result.data, result.profiles, reported_genes, np.isfinite(result.scores))
    donors = None if result.cells.design.donor is None else compute_donor_levels(naming, genes)
    reasons = find_reasons(
        effects, naming, genes, roles, _find_ambient_rows(result, effects), _find_reported_pairs(result)
    )
    if donors is not None:
        reasons["one_donor"] |= (roles == "context") & find_single_donor_genes(donors, reasons["state"].tolist())
    tables: dict[str, Any] = {
        "panel": _build_panel_table(result, naming, reasons, _summarize_all_cells(result), backups),
        "effects": build_effects_table(effects, naming, reported_genes),
        "states": build_states_table(naming, genes, lists.base),
        "donors": donors,
        "embedding": build_embedding_table(result, seed),
    }
    return tables | _describe_add_on(result, lists, tables["panel"])


def _find_ambient_rows(result: Result, effects: pd.DataFrame) -> np.ndarray:
    """Mark the rows of `effects` whose counts are ambient RNA."""
    data = result.data
    state, references = get_reported_states(data.design, data.states)
    shared = pd.Series(data.states.shared).groupby(state).first().drop([ALL, *references], errors="ignore")
    shared_state = effects["state"].map(shared)
    return (
        shared_state.notna().to_numpy()
        & data.is_ambient[shared_state.fillna(0).to_numpy(int), effects["gene"].to_numpy(int)]
    )


def _find_reported_pairs(result: Result) -> np.ndarray:
    """Return the two reported states that each gene separates best."""
    data = result.data
    state = get_reported_states(data.design, data.states)[0]
    reported = pd.Series(state[state >= 0]).groupby(data.states.shared[state >= 0]).agg(lambda states: states.mode()[0])
    pairs = find_separated_states(result.panel.objective, result.panel.path)
    return reported.reindex(pairs.ravel(), fill_value=ALL).to_numpy(int).reshape(pairs.shape)


def _describe_add_on(result: Result, lists: GeneLists, panel: pd.DataFrame) -> dict[str, Any]:
    """Describe the base and the vendor's probes, where they were given."""
    names, objective = lists.names, result.panel.objective
    parts: dict[str, Any] = {}
    if len(lists.base) or lists.absent_from_base:
        in_base, salience = np.isin(np.arange(len(names.index)), lists.base), objective.salience
        contrast = result.panel.genes[result.panel.path.roles == "contrast"]
        is_strong = in_base & (salience >= (salience[contrast].min() if len(contrast) else np.inf))
        parts["base"] = {
            "absent": lists.absent_from_base,
            "changed": names.symbols[rank_genes(salience, is_strong, None)].tolist(),
        }
    if lists.vendor_symbols is not None:
        panel.insert(3, "vendor_symbol", lists.vendor_symbols[result.panel.genes])
        probes = pd.DataFrame(
            {"gene": names.index, "id": names.ensembl_ids.map(without_version), "symbol": lists.vendor_symbols}
        )
        parts["probes"] = probes[lists.vendor_symbols != ""].rename(index=str)
        parts["passed_over"] = names.symbols[result.genes_without_probe].tolist()
    return parts


def _summarize_all_cells(result: Result) -> dict[str, np.ndarray]:
    cells, data, panel, genes = result.cells, result.data, result.panel, result.panel.genes
    mean, detection = cells.compute_group_means(cells.normalize(genes)), cells.compute_detection_rates(genes)
    abundance = np.abs(cells.matrix.T @ cells.is_random.astype(np.float32))[genes].astype(np.float64)
    curve = compute_explained_curve(data, panel.objective, panel.path, data.design)
    return {
        "score": result.scores[genes],
        "added": np.diff(np.maximum.accumulate(curve), prepend=0),
        "mean_target": mean[1],
        "mean_background": mean[0],
        "detection_target": detection[1],
        "detection_background": detection[0],
        "count_share": abundance / max(abundance.sum(), 1e-30),
    }


def _build_panel_table(
    result: Result,
    naming: DisplayNames,
    reasons: pd.DataFrame,
    overall: dict[str, np.ndarray],
    backups: list[np.ndarray],
) -> pd.DataFrame:
    genes, names = result.panel.genes, naming.names
    rank, symbols = np.arange(len(genes)), names.symbols[genes]
    peak, peak_state = (part[genes] for part in result.profiles.peaks)
    flags = {"stress": named_like(symbols, STRESS), "HLA": named_like(symbols, HLA), "one donor": reasons["one_donor"]}
    table = {
        "rank": rank,
        "symbol": symbols,
        "ensembl_id": names.ensembl_ids[genes],
        "role": result.panel.path.roles,
        **{name: reasons[name].to_numpy(object) for name in ("reason", "state", "condition", "direction")},
        **{
            name: reasons[name].to_numpy(float)
            for name in ("log2_fold_change", "qvalue", "responding_donors", "target_donors")
        },
        **overall,
        "peak_state": [naming.states[state] for state in peak_state],
        "peak_abundance": peak.astype(float),
        "flag": [", ".join(np.array(list(flags))[row]) for row in np.column_stack(list(flags.values()))],
    }
    for i in range(result.data.config.backup_count):
        table[f"backup_{i + 1}"] = [names.index[row[i]] if i < len(row) else "" for row in backups]
    table["backup_symbols"] = [", ".join(names.symbols[row]) for row in backups]
    return build_stored_table({"gene": names.index[genes]} | table)
