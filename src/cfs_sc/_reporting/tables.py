"""The stored tables of effects, states and donors, with the user's labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.ranking import rank_genes
from .._request.design import Legend
from .._request.genes import unnamed_loci
from .._request.names import GeneNames
from .._stats.pseudobulk import ALL, build_summing_matrix, densify
from .._stats.state_profiles import StateProfiles
from .._store import ALL_CELLS

MARKER_COUNT = 5
MIN_MARKER_SPECIFICITY = 0.25  # above its usual log level
EFFECT_COLUMNS = [
    "log2_fold_change",
    "pvalue",
    "qvalue",
    "detection_target",
    "detection_background",
    "agreeing_donors",
    "target_donors",
    "background_donors",
]


@dataclass(frozen=True)
class DisplayNames:
    """Names for the codes of states, conditions and genes."""

    profiles: StateProfiles
    legend: Legend
    names: GeneNames

    @cached_property
    def markers(self) -> dict[int, list[str]]:
        """Each state's best markers. A single state has none."""
        profiles, is_named = self.profiles, self.profiles.signal & ~unnamed_loci(self.names)
        return {
            state: self.names.symbols[rank_genes(row, is_named & (row > 0), MARKER_COUNT)].tolist()
            for state, row in zip(profiles.states.tolist(), profiles.specificity, strict=True)
        }

    @cached_property
    def states(self) -> dict[int, str]:
        """The user's cell type, or as many markers as make the name unique."""
        names = {-1: ALL_CELLS}
        for state, markers in self.markers.items():
            proposals = [" ".join(f"{marker}+" for marker in markers[:count]) for count in range(2, MARKER_COUNT + 1)]
            proposals = self.legend.cell_types[state : state + 1] or proposals
            proposals.append(f"{proposals[0] or 'state'} ({state + 1})")
            names[state] = next(name for name in proposals if name and name not in names.values())
        return names

    @cached_property
    def conditions(self) -> dict[int, str]:
        """The user's labels, unless those are just True and False."""
        if self.legend.background + self.legend.target in (["True", "False"], ["False", "True"]):
            return {0: "background", 1: "target"}
        return dict(enumerate([", ".join(self.legend.background), *self.legend.target]))


def build_effects_table(effects: pd.DataFrame, naming: DisplayNames, genes: np.ndarray) -> pd.DataFrame:
    """Name the rows of `effects`, and put them in the order of `genes`."""
    rows = effects.iloc[np.argsort(pd.Index(genes).get_indexer(effects["gene"]), kind="stable")]
    gene = rows["gene"].to_numpy(int)
    labels = {
        "gene": naming.names.index[gene],
        "symbol": naming.names.symbols[gene],
        "state": rows["state"].map(naming.states),
        "condition": rows["condition"].map(naming.conditions),
    }
    columns = {name: _to_categorical(values) for name, values in labels.items()}
    return build_stored_table(columns | {name: rows[name].to_numpy(float) for name in EFFECT_COLUMNS})


def build_states_table(naming: DisplayNames, panel: np.ndarray, base: np.ndarray) -> pd.DataFrame:
    """Describe each state, and the abundance of the `panel` and its `base` in it."""
    profiles, units = naming.profiles, naming.profiles.by_state
    states, in_state = profiles.states.tolist(), units.state == profiles.states[:, None]
    table: dict[str, object] = {
        "name": [naming.states[state] for state in states],
        "markers": [", ".join(naming.markers[state]) for state in states],
    }
    for group, mask in (("target", units.design.is_target), ("background", ~units.design.is_target)):
        cells, donor = in_state @ (units.population_counts * mask), units.design.encode_donors(mask)
        donor_counts = [
            (np.bincount(donor, (units.population_counts * row)[mask]) >= profiles.config.min_pseudobulk_cells).sum()
            for row in in_state
        ]
        table[f"cells_{group}"] = np.rint(cells).astype(int)
        table[f"share_{group}"] = cells / units.population_counts[mask].sum()
        table[f"donors_{group}"] = np.array(donor_counts) * (np.nan if units.design.donor is None else 1.0)
    table["compared_with"] = [
        naming.states[profiles.reference_states[state]] if state in profiles.reference_states else ""
        for state in states
    ]
    table["panel_abundance"] = profiles.levels[:, np.append(panel, base)].sum(axis=1, dtype=float)
    if len(base):
        in_base = np.isin(np.arange(len(naming.names.index)), base)
        markers = (
            rank_genes(row, in_base & (row >= MIN_MARKER_SPECIFICITY), MARKER_COUNT) for row in profiles.specificity
        )
        table["base_abundance"] = profiles.levels[:, base].sum(axis=1, dtype=float)
        table["base_markers"] = [", ".join(naming.names.symbols[genes]) for genes in markers]
    return build_stored_table(table)


def compute_donor_levels(naming: DisplayNames, panel: np.ndarray) -> dict[str, Any]:
    """Return the samples in each state and in all cells, and the level of each panel gene in each."""
    profiles, samples, levels = naming.profiles, [], []
    min_count = profiles.config.min_pseudobulk_cells
    for pseudobulk in (profiles.all_cells.select_state(ALL), profiles.by_state.take(profiles.by_state.state >= 0)):
        unit = combine_codes(pseudobulk.state + 1, pseudobulk.design.sample)
        pooling, first = build_summing_matrix(unit, np.arange(len(unit)), len(unit)), find_first_indices(unit)
        sizes, design = np.bincount(unit, pseudobulk.cell_counts), pseudobulk.design.take(first)
        sums = densify(pooling @ pseudobulk.sums[:, panel])
        levels.append((sums / (pooling @ profiles.compute_divisors(pseudobulk))[:, None])[sizes >= min_count])
        frame = {
            "state": pseudobulk.state[first],
            "condition": design.condition,
            "donor": design.donor,
            "n_cells": sizes,
        }
        samples.append(pd.DataFrame(frame)[sizes >= min_count])
    rows = pd.concat(samples)
    names = {
        "state": naming.states,
        "condition": naming.conditions,
        "donor": dict(enumerate(naming.legend.donors)),
    }
    table = {name: _to_categorical(rows[name].map(codes)) for name, codes in names.items()}
    table |= {"is_target": rows["condition"].to_numpy() > 0, "n_cells": rows["n_cells"].to_numpy(int)}
    return {"samples": build_stored_table(table), "levels": np.vstack(levels).astype(np.float32)}


def find_single_donor_genes(donors: dict[str, Any], states: list[str]) -> np.ndarray:
    """Mark the panel genes that, in their entry of `states`, are three times as high in one donor as in any other."""
    samples, is_single_donor = donors["samples"], np.zeros(len(states), bool)
    for state in set(states) if samples["donor"].nunique() > 2 else ():
        cells, mask = np.asarray(samples["state"] == state), np.array(states) == state
        levels = pd.DataFrame(donors["levels"][cells][:, mask]).groupby(samples["donor"].to_numpy()[cells]).max()
        second, first = np.sort(np.vstack([np.zeros((2, mask.sum())), levels]), axis=0)[-2:]
        is_single_donor[mask] = first > 3 * second
    return is_single_donor


def _to_categorical(values: object) -> pd.Categorical:
    """Store each text once, in the order in which it first occurs."""
    return pd.Categorical.from_codes(*pd.factorize(np.asarray(values, object)))


def build_stored_table(columns: dict) -> pd.DataFrame:
    """Build a table with a unique index. With repeated gene names, anndata would warn on every read."""
    return pd.DataFrame(columns).rename(index=str)
