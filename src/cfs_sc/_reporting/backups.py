"""Replacements for each panel gene, and the pair of states that each gene separates."""

import numpy as np
from scipy.special import ndtr

from .._selection.forward import SelectionPath
from .._selection.objective import Objective
from .._selection.terms import ObjectiveTerm


def find_backups(objective: Objective, path: SelectionPath) -> list[np.ndarray]:
    """For each slot, return the columns of the unselected candidates with the most similar effects."""
    panel, is_context = path.candidates, path.roles == "context"
    others = np.setdiff1d(np.flatnonzero(objective.eligible), panel)
    effects = {name: _standardize_vectors(term, objective.ridge) for name, term in objective.terms.items()}
    context_effects = effects.pop("context", np.zeros((0, len(objective.genes))))
    similarity = np.zeros((len(panel), len(others)))
    for vectors, slots, weights in (
        (np.vstack(list(effects.values())), ~is_context, objective.evidence[others]),
        (context_effects, is_context, 1),
    ):
        norms = np.square(vectors).sum(axis=0) + 1e-30
        products = vectors[:, panel[slots]].T @ vectors[:, others]
        squared_cosines = products**2 / np.outer(norms[panel[slots]], norms[others])
        similarity[slots] = weights * np.abs(products) * squared_cosines**2
    order = np.argsort(-similarity, axis=1, kind="stable")[:, : objective.config.backup_count]
    return list(objective.genes[others[order]])


def _standardize_vectors(term: ObjectiveTerm, ridge: float) -> np.ndarray:
    variance = term.average_covariances("diagonal", term.clusters) + ridge
    return term.vectors * np.sqrt(np.resize(term.weights, len(term))[:, None] / variance)


def find_separated_states(objective: Objective, path: SelectionPath) -> np.ndarray:
    """For each slot, return the two states whose error rate it lowers most, the gene's higher first. -1 for none."""
    if not len(term := objective.context_term):
        return np.full((len(path.candidates), 2), -1)
    factorization = path.factorizations["context"]
    added = np.square(factorization.increments, dtype=float)
    distances = np.maximum(factorization.distances - added.sum(axis=0), 0) + added.cumsum(axis=0)
    gains = ndtr(-np.sqrt(np.maximum(distances - added, 0)) / 2) - ndtr(-np.sqrt(distances) / 2)
    best = gains.argmax(axis=1)
    return np.where(term.vectors[best, path.candidates][:, None] > 0, term.clusters[best], term.clusters[best, ::-1])
