"""Which genes are eligible, given the sampled cells."""

import numpy as np

from .._arrays.ranking import rank_genes
from .._data.cells import CellSample
from .._messages import listing, log_info, log_warning
from .._preprocessing.housekeeping import find_housekeeping_genes
from .._preprocessing.preprocess import PreprocessedData
from .._request.request import Request
from .._stats.state_profiles import StateProfiles
from .._wording import arg


def apply_gene_limits(
    request: Request, cells: CellSample, data: PreprocessedData, profiles: StateProfiles
) -> np.ndarray:
    """Mark the genes that pass every limit, whether or not they have a probe."""
    options, is_variable, choosable = request.options, data.is_variable, request.choosable & cells.signal
    if constant_count := int((choosable & ~is_variable).sum()):
        log_info(f"Left out {constant_count:,} genes that are constant or all zero.")
    eligible = choosable & is_variable
    if options.min_detection is not None:
        eligible &= cells.compute_detection_rates().max(axis=0) >= options.min_detection
    if options.max_mean is not None:
        eligible &= cells.compute_group_means(cells.normalize()).max(axis=0) <= options.max_mean
    if excluded_count := int((choosable & is_variable & ~eligible).sum()):
        log_info(f"Left out {excluded_count:,} genes beyond {arg('min_detection')} or {arg('max_mean')}.")
    if options.max_abundance is not None:
        is_abundant = profiles.peaks[0] > options.max_abundance
        log_info(f"Left out {(eligible & is_abundant).sum():,} genes above {arg('max_abundance')}.")
        eligible &= ~is_abundant
        if len(abundant_included := request.included[is_abundant[request.included]]):
            log_warning(
                f"Included, although above {arg('max_abundance')}: "
                f"{listing(request.source.gene_names[abundant_included])}."
            )
    if request.drop_housekeeping and cells.is_counts:
        housekeeping = eligible & find_housekeeping_genes(
            cells.matrix, cells.signal, data.design, data.states.shared, options.config
        )
        if housekeeping.any():
            names = listing(request.source.gene_names[housekeeping], 8)
            log_info(f"Left out {housekeeping.sum():,} housekeeping genes: {names}.")
        eligible &= ~housekeeping
    if len(constant_included := request.included[~is_variable[request.included]]):
        log_warning(
            f"Included, but constant or never detected here: {listing(request.source.gene_names[constant_included])}."
        )
    return eligible


def check_panel_size(request: Request, eligible: np.ndarray) -> None:
    """Raise a ValueError if the panel's slots cannot be filled."""
    n_genes, included_count, n_context = request.options.n_genes, len(request.included), request.options.n_context or 0
    size, name = arg("n_genes", n_genes), arg("n_genes")
    if included_count > n_genes:
        raise ValueError(f"{arg('include')} names {included_count} genes, and they count toward {size}. Raise {name}.")
    if included_count + n_context > n_genes:
        raise ValueError(
            f"{arg('n_context', n_context)}, but only {n_genes - included_count} slots are free. Raise {name}."
        )
    if n_genes > (eligible_count := len(np.union1d(np.flatnonzero(eligible), request.included))):
        raise ValueError(
            f"{size}, but only {eligible_count} genes are eligible. Lower {name}, or loosen the limits on genes"
            + (f", such as with {arg('drop_technical', False)}." if request.drop_housekeeping else ".")
        )


def find_genes_without_probe(
    request: Request, salience: np.ndarray, contrast_genes: np.ndarray, is_within_limits: np.ndarray
) -> np.ndarray:
    """Log and return the genes that lack only a probe, and exceed the median salience of `contrast_genes`."""
    is_strong = (
        is_within_limits
        & ~request.has_probe
        & ~request.is_donor_specific
        & (salience > np.median(salience[contrast_genes] if len(contrast_genes) else np.inf))
    )
    if len(genes := rank_genes(salience, is_strong, None)):
        log_warning(f"Passed over for lack of a probe: {listing(request.source.gene_names[genes], 10)}.")
    return genes
