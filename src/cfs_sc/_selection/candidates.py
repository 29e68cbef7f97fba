"""The genes that the gates choose among: the greedy panel, and its best alternatives."""

from typing import NamedTuple

import numpy as np

from .._arrays.codes import combine_codes
from .._arrays.moments import compute_moments
from .._arrays.ranking import interleave_rankings, rank_genes
from .._arrays.sparse import take_columns
from .._preprocessing.preprocess import PreprocessedData
from .forward import SelectionPath, select_forward
from .objective import Objective
from .slots import Slots
from .training_set import encode_states


class Candidates(NamedTuple):
    """One entry for each gate. A candidate competes only for the slots of its group."""

    indices: np.ndarray  # into `Objective.genes`
    in_start: np.ndarray
    gains: np.ndarray  # in the search's estimate of the groups' separation in new donors
    group: np.ndarray
    slot_counts: np.ndarray  # per group
    is_context: np.ndarray | None  # where the number of context slots is fixed: it competes for those


def list_candidates(
    data: PreprocessedData, objective: Objective, slots: Slots, start: SelectionPath, max_count: int | None
) -> Candidates:
    """Add to the `start` the next genes of the search, the best single genes, and each state's best markers."""
    panel, roles = start.candidates[slots.included_count :], start.roles[slots.included_count :]
    # Without cell types, or with `n_context`, the search has decided how many slots are context.
    is_split = slots.context_count is not None or slots.first_context_slot > 0
    has_context, has_contrast = (roles == "context").any(), (roles != "context").any()
    # Any other gene could only be selected for its noise, or as a measure of depth.
    config, (marker_leads, is_specific) = data.config, _describe_markers(data, objective.genes)
    is_sizable = objective.fold_weights * objective.evidence >= config.min_candidate_weight
    is_sizable |= (np.abs(objective.subtype_term.vectors) >= config.min_subtype_difference).any(axis=0)
    markers = objective.is_marker & is_specific & (has_context or not is_split)
    allowed = objective.eligible & (markers | (objective.is_changed & is_sizable & (has_contrast or not is_split)))
    allowed[start.candidates] = False
    extra_count = int(allowed.sum())
    if max_count is not None:
        extra_count = min(extra_count, max(max_count - len(panel), len(panel)))

    in_search = allowed.copy()
    in_search[panel] = True
    longer_slots = slots._replace(gene_count=slots.gene_count + extra_count // 2, context_count=None)
    searched = select_forward(objective, longer_slots, in_search).candidates
    best_markers = interleave_rankings(rank_genes(row, allowed & markers, extra_count) for row in marker_leads)
    extras = interleave_rankings([searched[allowed[searched]], np.flatnonzero(allowed), best_markers], extra_count)

    indices = np.concatenate([panel, extras])
    is_context = np.concatenate([roles == "context", ~objective.is_changed[extras] | (not has_contrast)])
    group, in_start = combine_codes(is_context & is_split), np.arange(len(indices)) < len(panel)
    gains = start.difference_gains * objective.evidence * np.maximum(objective.fold_weights, 1)
    return Candidates(
        indices,
        in_start,
        gains[indices],
        group,
        np.bincount(group[in_start]),
        is_context if is_split else None,
    )


def _describe_markers(data: PreprocessedData, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's lead over the runner-up in each state, however small, and whether it is specific to some."""
    state = encode_states(data)[1]
    rows = np.flatnonzero(state >= 0)
    means = compute_moments(take_columns(data.values, genes), state[rows], rows=rows).mean
    ordered = np.sort(means, axis=0)
    leads = means - ordered[-min(len(means), 2)]
    if data.counts is None:
        return leads, np.ones(len(genes), bool)
    return leads, np.expm1(ordered[-1]) >= data.config.min_marker_fold * np.expm1(ordered[(len(means) - 1) // 2])
