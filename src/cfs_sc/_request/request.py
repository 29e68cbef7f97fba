"""The input of the pipeline: a matrix, a design, and the rules for its genes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._settings import Options
from .design import Design, Legend


@dataclass(frozen=True)
class Source:
    """A matrix of cells by genes, wherever it is stored."""

    matrix: Any
    signal: np.ndarray  # per gene: it counts toward depth and toward the contrast
    is_gene: np.ndarray  # per feature: it is RNA, even if technical
    is_hemoglobin: np.ndarray
    cell_names: Any  # indexable by position, for error messages
    gene_names: Any
    marked_logged: bool = False
    log_base: float | None = None  # as scanpy recorded it, for this matrix or for another


@dataclass(frozen=True)
class Request:
    """Everything that decides a panel."""

    source: Source
    design: Design
    legend: Legend
    choosable: np.ndarray  # per gene: the user allows it
    is_donor_specific: np.ndarray  # per gene: it follows a clone or a genotype, and not a contrast
    has_probe: np.ndarray  # per gene
    included: np.ndarray  # columns, in the user's order
    base: np.ndarray  # columns that the assay has already
    options: Options
    drop_housekeeping: bool
