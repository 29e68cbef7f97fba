"""Greedy forward selection: fill each slot with the candidate that adds the most utility."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .cholesky import IncrementalCholesky
from .objective import Objective
from .slots import Slots


class SelectionPath(NamedTuple):
    """A panel in rank order."""

    candidates: np.ndarray  # indices into `Objective.genes`
    roles: np.ndarray
    difference_gains: np.ndarray  # per candidate: what it added to that term or, if not selected, would add next
    factorizations: dict[str, IncrementalCholesky]  # for each of `Objective.terms`


def select_forward(objective: Objective, slots: Slots, allowed: np.ndarray | None = None) -> SelectionPath:
    """Start from the included genes, and add from the `allowed` candidates: by default, the eligible ones."""
    config = objective.config
    factorizations = {
        name: IncrementalCholesky(term, objective.ridge, slots.gene_count) for name, term in objective.terms.items()
    }
    available = (objective.eligible if allowed is None else allowed).copy()
    candidates, roles, next_update = [], [], slots.included_count
    difference_gains = np.zeros(len(available))
    for slot in range(slots.gene_count):
        if slot == next_update:
            gains = {name: factorization.compute_gains() for name, factorization in factorizations.items()}
            difference_gains[available] = gains["difference"][available]
            gains["difference"] *= objective.fold_weights
            next_update = slot + 1 + max(slot - slots.included_count - config.exact_slot_count, 0) // 4
        is_included = slot < slots.included_count
        candidate, role = (slot, "included") if is_included else _fill_slot(objective, slots, slot, gains, available)
        # A long list of included genes must leave rank for the new genes to be conditioned on each other.
        condition = not is_included or slot < config.max_cholesky_rank // 2
        for factorization in factorizations.values():
            factorization.add_candidate(candidate, condition=condition)
        available[candidate] = False
        candidates.append(candidate)
        roles.append(role)
    return SelectionPath(np.array(candidates, int), np.array(roles), difference_gains, factorizations)


def select_contrast_genes(objective: Objective, included_count: int, length: int) -> SelectionPath:
    """Select for the contrast alone, up to `length` genes or until the candidates run out."""
    length = min(length, included_count + int(objective.eligible[included_count:].sum()))
    objective = replace(objective, context_term=objective.context_term.drop_vectors())
    return select_forward(objective, Slots(length, included_count, context_count=0))


def _fill_slot(
    objective: Objective, slots: Slots, slot: int, gains: dict[str, np.ndarray], available: np.ndarray
) -> tuple[int, str]:
    """Return the candidate for `slot`, and its role."""

    def find_best(values: np.ndarray, mask: np.ndarray) -> int:
        return int(np.where(mask, values, -np.inf).argmax())

    contrast = sum(gain for name, gain in gains.items() if name != "context") * objective.evidence
    context, markers = gains.get("context", np.zeros(len(available))), available & objective.is_marker
    if slots.context_count is not None and slots.is_context(slot) and markers.any():
        return find_best(context, markers), "context"
    # Genes of spurious programs can have larger gains than a real response's tenth gene, so significant ones go first.
    preferred = significant if (significant := available & objective.is_changed).any() else available
    contrast *= preferred
    if slots.context_count is not None or slot < slots.first_context_slot or not markers.any():
        candidate = find_best(contrast, preferred)
    else:
        # A gene competes with the sum of both gains, and takes the role of the larger one.
        candidate = find_best(contrast + context * objective.is_marker, preferred | markers)
        if objective.is_marker[candidate] and context[candidate] >= contrast[candidate]:
            return candidate, "context"
    return candidate, "contrast" if objective.is_changed[candidate] else "filler"
