"""Turn labels into a design: the conditions, donors, batches and cell types."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing, log_info, log_warning, nearest
from .._wording import arg
from .columns import Labels, as_list, has_too_many_levels, obs_labels
from .covariates import Covariate, add_covariates
from .design import Design, Legend

DONOR_COLUMN = re.compile(r"(donor|patient|subject|individual|participant|animal|mouse|sample)(id|name)?|origident")


def read_design(
    groups: Labels,
    background: Any,
    target: Any,
    *,
    donors: Labels | None,
    batches: Labels | None,
    cell_types: Labels | None,
    as_donors: str,
    pooled: bool = False,
    covariates: Sequence[Covariate] = (),
    covariate_argument: str = "covariates",
) -> tuple[Design, Legend]:
    """Return the design, and the names of its codes. `as_donors` says how to pass the batches as donors."""
    codes, labels = groups.codes, np.array(groups.names, object)
    if background is None:
        if not all(isinstance(label, bool) for label in labels):
            raise ValueError(
                f"{groups.where} is not boolean, so say which of its values mark the controls with "
                f"{arg('background', ...)}. It holds {listing(labels)}."
            )
        in_background = labels.astype(bool)
    else:
        in_background = _matches(background, groups, "background")
    in_target = ~in_background if target is None else _matches(target, groups, "target")
    if (both := in_target & in_background).any():
        raise ValueError(f"{listing(labels[both])} cannot be both target and background.")
    if target is None:
        _refuse_misspelt_controls(labels[in_background], labels[in_target], groups.where)
    if groups.missing:
        log_warning(
            f"Left out {sum(groups.missing.values()):,} cells whose label in {groups.where} reads as missing: "
            f"{listing(groups.missing)}. If that is a real label, name it in {arg('background', ...)} or "
            f"{arg('target', ...)}."
        )

    condition = np.append(in_target * (1 if pooled else np.cumsum(in_target)), 0)[codes]
    used = np.append(in_target | in_background, False)[codes]
    if unlabelled := int((codes < 0).sum()) - sum(groups.missing.values()):
        log_info(f"Left out {unlabelled:,} cells with no value in {groups.where}.")
    if outside := int((~used & (codes >= 0)).sum()):
        log_info(f"Left out {outside:,} cells that are neither target nor background.")
    for required in filter(None, (donors, batches, *(covariate.labels for covariate in covariates))):
        if missing := int((used & (required.codes < 0)).sum()):
            spelt = f" (read as missing: {listing(required.missing)})" if required.missing else ""
            log_warning(f"Left out {missing:,} cells with no value in {required.where}{spelt}.")
        used &= required.codes >= 0
    donor, batch, cell_type = (None if x is None else _shared_codes(x, used) for x in (donors, batches, cell_types))
    batch = np.zeros_like(codes) if batch is None else batch
    design = Design(np.arange(len(codes)), condition, batch, donor, cell_type).take(used)
    design.check_sizes()
    if cell_types and (cell_types.codes[used] < 0).all():
        raise ValueError(f"{cell_types.where} has no label for any of the cells. Name another column, or none.")
    if batches and not design.is_comparable.any():
        raise ValueError(
            f"No batch in {batches.where} holds both target and background cells, so the contrast cannot be told "
            f"from the batch. If the column holds donors, pass {as_donors} instead."
        )
    if covariates:
        design = add_covariates(design, covariates, covariate_argument)
    parts = (labels[in_background], labels[in_target], *(x.names if x else [] for x in (donors, batches, cell_types)))
    return design, Legend(*(list(map(str, names)) for names in parts))


def _refuse_misspelt_controls(background: np.ndarray, others: np.ndarray, where: str) -> None:
    """Keep controls from becoming the target because a joined study spells their label differently."""

    def plain(label: object) -> str:
        return re.sub(r"[\s_]", "", str(label)).casefold()

    if alike := [label for label in others if plain(label) in map(plain, background)]:
        raise ValueError(
            f"{where} also holds {listing(alike)}, which differs from the background's label only in case or spacing. "
            f"Add it to {arg('background', ...)} if it marks controls, or name the target with {arg('target', ...)}."
        )


def likely_donors(obs: Any, design: Design, taken: list[Any]) -> str | None:
    """Name a column that plainly holds donors: by its name, and with several of them in one of the groups."""
    for key in obs.columns:
        if isinstance(key, str) and key not in taken and DONOR_COLUMN.fullmatch(re.sub(r"[\W_]", "", key.lower())):
            codes = obs_labels(obs, key, "").codes[design.rows]
            n_donors = max(len(np.unique(codes[side & (codes >= 0)])) for side in (design.is_target, ~design.is_target))
            if n_donors > 1 and not has_too_many_levels(codes):
                return key
    return None


def _matches(values: Any, groups: Labels, argument: str) -> np.ndarray:
    """Mark the labels that the user named, by value or as text."""
    labels, is_named = groups.names, np.zeros(len(groups.names), bool)
    for value in as_list(values):
        texts = (str(value), f"{value}.0")
        equal = np.array([str(label) in texts or (value is not pd.NA and label == value) for label in labels], bool)
        if not equal.any():
            raise ValueError(
                f"{arg(argument, value)} is not a value of {groups.where}.{nearest(value, labels)} "
                f"It holds {listing(labels)}."
            )
        is_named |= equal
    return is_named


def _shared_codes(labels: Labels, used: np.ndarray) -> np.ndarray:
    if has_too_many_levels(codes := labels.codes[used]):
        raise ValueError(
            f"{labels.where} has {len(np.unique(codes[codes >= 0])):,} values for {(codes >= 0).sum():,} cells. "
            "Name a column that many cells share a value of."
        )
    return labels.codes
