"""Decide which genes describe the contrast, and which may be chosen."""

from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing, log_info, log_warning
from .._wording import arg
from .columns import column
from .gene_classes import UNNAMED, named_like, technical_genes
from .names import GeneNames
from .spelling import are_numbered, symbol_share

WHOLE_TRANSCRIPTOME = 5000


def signal_genes(names: GeneNames, mask: np.ndarray, *, drop_technical: bool) -> np.ndarray:
    """Mark the genes that count toward depth and toward the contrast."""
    # A mask that leaves no gene can only be asking for the other features.
    signal = names.is_gene if (names.is_gene & mask).any() or not mask.any() else ~names.is_gene
    if not signal.all():
        log_info(f"Left out {(~signal).sum():,} features of another type: {listing(names.index[~signal], 8)}.")
    technical = signal & technical_genes(names.symbols) if drop_technical else np.zeros_like(signal)
    if technical.any():
        log_info(f"Left out {technical.sum():,} technical genes: {listing(names.symbols[technical], 8)}.")
    return signal & ~technical


def check_symbols(names: GeneNames) -> None:
    """Warn where the genes go by IDs or numbers, as nothing is then known about them by name."""
    symbols, ids = names.symbols[names.is_gene], names.ensembl_ids[names.is_gene]
    if len(symbols) and (symbols == ids).mean() > 0.75:
        log_warning(
            f"Technical genes cannot be recognised from Ensembl IDs. Name the symbols with {arg('gene_symbols', ...)}."
        )
    elif len(symbols) >= WHOLE_TRANSCRIPTOME and (symbol_share(symbols) < 0.2 or are_numbered(symbols)):
        log_warning(
            f"The genes' names, such as {listing(symbols[:3])}, do not look like symbols, so technical genes cannot "
            f"be recognised. Put the symbols in a column of adata.var, and name it with {arg('gene_symbols', ...)}."
        )


def unnamed_loci(names: GeneNames) -> np.ndarray:
    """Mark the genes that have only a placeholder for a symbol. Where most do, that is just how they are named."""
    unnamed = named_like(names.symbols, UNNAMED) | (names.symbols == names.ensembl_ids)
    return unnamed & (unnamed.mean() < 0.75)


def read_mask(var: Any, n_vars: int, mask_var: Any) -> np.ndarray:
    """Return `mask_var` as one boolean for each gene."""
    if mask_var is None:
        return np.ones(n_vars, bool)
    values = column(var, mask_var, "mask_var", "var") if isinstance(mask_var, str) else mask_var
    if (
        isinstance(mask_var, pd.Series)
        and not mask_var.index.equals(var.index)
        and mask_var.index.isin(var.index).any()
    ):
        raise ValueError("mask_var is a Series in another order than adata.var. Pass mask.reindex(adata.var_names).")
    mask = np.array(list(values)) if np.ndim(values) == 1 else np.asarray(values)
    if mask.dtype != bool or mask.shape != (n_vars,):
        raise ValueError(
            f"{arg('mask_var')} must be a boolean var column or {n_vars} booleans with none missing, "
            f"not values of type {mask.dtype} and shape {mask.shape}."
        )
    return mask
