"""Analyses: choose a panel, and put it to the test."""

from ._select import select_genes
from ._stability import stability

__all__ = ["select_genes", "stability"]
