"""Encode covariates as columns of the design matrix, and reject those that cannot be adjusted for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._arrays.codes import combine_codes, find_first_indices
from .._stats.design_matrix import is_estimable
from .columns import Labels, has_too_many_levels
from .design import Design

# Each level adds a pseudobulk of all genes, so a per-cell measurement would exhaust memory.
MAX_LEVELS_WITHOUT_DONORS = 500


class Covariate(NamedTuple):
    """One column of covariate values."""

    labels: Labels
    is_numeric: bool

    @classmethod
    def from_values(cls, values: Any, name: str) -> Covariate:
        """Read numbers as continuous, and any other type as categorical. `name` is used in messages."""
        series = pd.Series(values).infer_objects()
        is_numeric = pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_bool_dtype(series)
        if is_numeric and np.isinf(series.to_numpy(float, na_value=np.nan)).any():
            raise ValueError(f"The covariate {name} holds infinite values. Replace them with numbers or with NaN.")
        # "none" is an ordinary level of a covariate such as a treatment.
        return cls(Labels.of(series, name, ["none", "None"]), is_numeric)

    def encode_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return one standardized column, or an indicator for each category but the first."""
        codes = self.labels.codes[rows]
        if not self.is_numeric:
            return (codes[:, None] == np.unique(codes)[1:]).astype(float)
        values = np.array(self.labels.names, float)[codes]
        return ((values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(rows)))[:, None]


def add_covariates(design: Design, covariates: Sequence[Covariate], argument: str) -> Design:
    """Return `design` with the encoded `covariates`, which the user gave as `argument`."""
    level = np.zeros(len(design), int)
    for covariate in covariates:
        level = combine_codes(level, covariate.labels.codes[design.rows])
        _check_resolution(design, level, covariate.labels.where, argument)
    level_rows = design.rows[find_first_indices(level)]
    columns = [covariate.encode_columns(level_rows) for covariate in covariates]
    design = replace(design, covariate_level=level, covariate_table=np.hstack(columns))
    _check_confounding(design, columns, [covariate.labels.where for covariate in covariates], argument)
    return design


def _check_resolution(design: Design, level: np.ndarray, name: str, argument: str) -> None:
    """Reject a covariate that describes cells rather than samples."""
    fix = f"Remove it from {argument}, or pass a categorical column that varies between cells as a batch."
    if design.donor is not None:
        if combine_codes(design.sample, level).max() > design.sample.max():
            raise ValueError(
                f"The covariate {name} varies within a sample, and must have one value for each donor in each "
                f"condition. {fix}"
            )
    elif level.max() >= MAX_LEVELS_WITHOUT_DONORS or has_too_many_levels(level):
        raise ValueError(
            f"With {name}, the covariates have {level.max() + 1:,} distinct values for {len(level):,} cells. "
            f"A covariate must describe samples, not single cells. {fix}"
        )


def _check_confounding(design: Design, columns: list[np.ndarray], names: list[str], argument: str) -> None:
    """Name a minimal set of covariates that determines the groups, if there is one."""
    strata = design.take(find_first_indices(design.stratum))

    def is_confounded(indices: list[int]) -> bool:
        table = np.hstack([columns[index] for index in indices])
        return not is_estimable(replace(strata, covariate_table=table))

    confounded = list(range(len(columns)))
    if not is_confounded(confounded):
        return
    for index in reversed(range(len(columns))):
        if (others := [other for other in confounded if other != index]) and is_confounded(others):
            confounded = others
    subject = " and ".join(names[index] for index in confounded)
    subject = f"covariate {subject} is" if len(confounded) == 1 else f"covariates {subject} together are"
    raise ValueError(
        f"The {subject} confounded with the groups, so the difference between target and background cannot be "
        f"estimated. Remove {'it' if len(confounded) == 1 else 'one'} from {argument}, or add samples so that both "
        "groups share its values."
    )
