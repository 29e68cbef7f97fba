"""The gene selections that an evaluation compares."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._data.cells import CellSample
from .._pipeline import reselect_genes
from .._preprocessing.preprocess import PreprocessedData
from .._request.build import get_baseline_genes
from .._request.design import Design
from .._request.request import Request
from .._stats.state_profiles import build_state_profiles
from .baselines import select_differentially_expressed, select_highly_variable, select_pseudobulk_and_markers

VARIABLE, WILCOXON, RANDOM, PSEUDOBULK = (
    "highly variable",
    "differentially expressed",
    "random",
    "pseudobulk and markers",
)
BASELINES = (VARIABLE, WILCOXON, RANDOM, PSEUDOBULK)
BASE = "base"
MIN_DETECTION_RATE = 0.05  # the fraction of target cells in which a random gene must be detected


class GeneSelection(NamedTuple):
    """The columns of some genes, and a description of what they were selected on."""

    columns: np.ndarray
    selected_on: str
    is_ranked: bool = True  # its first genes are a smaller panel


@dataclass
class PanelComparison:
    """Selects the panel and its baselines for each fold, from one sample of cells."""

    request: Request
    cells: CellSample
    key: str
    stored: GeneSelection
    user_panels: dict[str, np.ndarray]
    reselect: bool
    rng: np.random.Generator
    data: PreprocessedData | None = None  # needed for pseudobulks
    _selections: dict[str, GeneSelection] = field(default_factory=dict)

    @cached_property
    def values(self) -> sp.csr_array:
        """The normalized sample, which every fold reads."""
        return self.cells.normalize()

    def select_panels(self, design: Design, baselines: tuple[str, ...]) -> dict[str, GeneSelection]:
        """Return every panel: with `reselect`, as it would be if the study had only the cells of `design`."""
        if self.reselect:
            design = design.keep_shared_batches()
            design.check_sizes(" outside one of the folds")
            genes = reselect_genes(
                self.request, self.cells, design, np.random.default_rng([self.request.options.seed, 4])
            )
            self._selections = {self.key: GeneSelection(genes, describe_training_cells(len(design)))}
        else:
            design, self._selections[self.key] = self.cells.design, self.stored
        values = self.values[design.rows]
        for name in baselines:
            # One draw of random genes can be an outlier, so each fold draws again.
            if name == RANDOM or name not in self._selections:
                source = "chance, anew for each fold" if name == RANDOM else describe_training_cells(len(design))
                self._selections[name] = GeneSelection(self._select_baseline(name, design, values), source)
        user_selections = {
            name: GeneSelection(genes, "not known: given by the user", False)
            for name, genes in self.user_panels.items()
        }
        if len(self.request.base):
            user_selections[BASE] = GeneSelection(self.request.base[:0], "not known: given by the user", False)
        return self._selections | user_selections

    def _select_baseline(self, name: str, design: Design, values: sp.csr_array) -> np.ndarray:
        eligible, size = get_baseline_genes(self.request, self.stored.columns), len(self.stored.columns)
        if name == VARIABLE:
            return select_highly_variable(values, eligible, size, logged=self.cells.is_counts)
        if name == WILCOXON:
            return select_differentially_expressed(values, design.is_target, eligible, size)
        if name == PSEUDOBULK:
            assert self.data is not None
            profiles = build_state_profiles(self.cells, self.data, self.request.source.is_gene, design)
            return select_pseudobulk_and_markers(profiles, eligible, size)
        # Most genes are barely detected, and would make chance too easy to beat.
        genes = np.flatnonzero(eligible)
        detection = self.cells.compute_detection_rates()[1, genes]
        return self.rng.choice(
            genes[detection >= min(MIN_DETECTION_RATE, np.sort(detection)[-size])], size, replace=False
        )


def describe_training_cells(cell_count: int) -> str:
    """Describe a selection on this many cells."""
    return f"{cell_count:,} target and background cells, without the labels"
