"""Recover the sampled counts from what earlier tools stored, and log what was detected."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._messages import listing, log_info, log_warning
from .._request.design import Design
from .._request.request import Request, Source
from .._wording import arg
from .encoding import detect_encodings
from .unshared_genes import find_unshared_genes


def recover_counts(matrix: sp.csr_array, design: Design, request: Request) -> str:
    """Turn the values back into counts, in place, and say what they were."""
    source, auto = request.source, request.options.normalize == "auto"
    marks: dict[str, Any] = {"log_base": source.log_base, "marked_logged": source.marked_logged}
    encodings = detect_encodings(matrix, source.signal, design.stratum, may_be_logged=auto, **marks)
    name = " and ".join(sorted({encoding.name for encoding in encodings}))
    parts = "; ".join(
        f"{key.name} in {request.legend.describe_cells(design, cells)}" for key, cells in encodings.items()
    )
    is_lossy = [encoding.is_lossy for encoding in encodings]
    if any(is_lossy) and not all(is_lossy):
        raise ValueError(
            f"The cells were not all normalised alike, and some of their counts cannot be recovered. The values are "
            f"{parts}. Join the studies' raw counts instead, or name them with {arg('layer', ...)}."
        )
    if any(is_lossy):
        log_warning(
            f"The values look {name}, but their counts cannot be recovered, so the groups' depths cannot be matched "
            f"and the panel may reflect depth. Name the raw counts with {arg('layer', ...)}, or use {arg('raw')}."
        )
    elif "twice" in name:
        log_warning(
            "Some values were logged twice. Their counts were recovered, but check the other steps of the analysis."
        )
    for encoding, cells in encodings.items():
        encoding.decode_counts(matrix, source.signal, cells)
    log_info(f"Read the values as {parts if len(encodings) > 1 else name}.")
    return name


def exclude_unshared_genes(counts: sp.csr_array, design: Design, source: Source) -> np.ndarray:
    """Mark and name the genes that only some of the joined studies measured."""
    genes = find_unshared_genes(counts, design, source.signal)
    if genes.any():
        by_frequency = np.argsort(-np.bincount(counts.indices, minlength=len(genes)) * genes, kind="stable")[
            : genes.sum()
        ]
        names = listing(source.gene_names[by_frequency], 16)
        log_warning(
            f"Left out {genes.sum():,} genes that are common in some samples and never seen in others, as when studies "
            f"with different gene lists are joined: {names}. Give the studies the "
            "same names, and join them with join='inner'. If one of these is really switched off, name it in "
            f"{arg('include', ...)}."
        )
    return genes
