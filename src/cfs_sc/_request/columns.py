"""Read columns of `obs` and `var`, which may be lazy, and the values that users name in them."""

import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._arrays.codes import combine_codes, find_first_indices
from .._messages import listing, nearest
from .._wording import arg

# What pandas, R and spreadsheets make of a missing value. R's integer is the smallest of 32 bits.
NO_VALUE = r"|nan?|nat|<na>|#?n/a|null|na_\w+_|-2147483648(\.0)?"
# What people and portals write for one. These cannot place a cell in a design, but can be a label to predict or plot.
NO_ANSWER = r"none|unknown|missing|not.(available|reported)|\?"


def is_missing(label: object, *, words: bool = False) -> bool:
    """Recognise a label that stands for having none, if need be in plain `words`."""
    return bool(re.fullmatch(f"{NO_VALUE}|{NO_ANSWER}" if words else NO_VALUE, str(label).strip(), re.IGNORECASE))


def column(frame: Any, key: str, argument: str, axis: str = "obs") -> pd.Series:
    """Fetch a column of `obs` or `var`, which may be lazy, or say which ones there are."""
    names = list(frame.columns)
    if not isinstance(key, str):
        raise TypeError(f"{argument} must name a column of adata.{axis}, not be a {type(key).__name__}.")
    if key not in names:
        raise KeyError(
            f"{arg(argument, key)} is not a column of adata.{axis}.{nearest(key, names)} Columns: {listing(names, 50)}."
        )
    values = frame[key]
    return values if isinstance(values, pd.Series) else pd.Series(np.asarray(values.values))


def as_list(values: Any) -> list[Any]:
    """Take one value or several. A set is sorted, since its own order changes from one process to the next."""
    if isinstance(values, set | frozenset):
        return sorted(values, key=str)
    return list(values) if pd.api.types.is_list_like(values) else [values]


class Labels(NamedTuple):
    """A label for each cell."""

    codes: np.ndarray  # -1 where the label is missing
    names: list[Any]
    where: str  # what messages call these labels
    missing: dict[str, int]  # the cells of each label that was read as missing

    @classmethod
    def of(cls, values: Any, where: str, named: Any = (), *, words: bool = True) -> Labels:
        """Give a number to each label that occurs. One that the user has `named` is never taken for missing."""
        codes, uniques = pd.factorize(values)
        names = [name.item() if isinstance(name, np.generic) else name for name in uniques]
        present = np.array(
            [str(name) in map(str, named) or not is_missing(name, words=words) for name in names] + [False]
        )
        missing = {str(names[i]): int((codes == i).sum()) for i in np.flatnonzero(~present[:-1])}
        codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
        return cls(codes, list(compress(names, present)), where, missing)


def has_too_many_levels(codes: np.ndarray) -> bool:
    """Return whether the codes identify single cells rather than groups of cells."""
    sizes = np.unique(codes[codes >= 0], return_counts=True)[1]
    return len(sizes) > 10 and bool(np.median(sizes) < 4)


def named_labels(*choices: Any) -> list[Any]:
    """List the labels in arguments such as `background` and `target`."""
    return [label for choice in choices if choice is not None for label in as_list(choice)]


def obs_labels(obs: Any, key: str, argument: str, named: Any = (), *, words: bool = True) -> Labels:
    """Read the column of `obs` that an argument names."""
    return Labels.of(column(obs, key, argument), f"obs[{key!r}]", named, words=words)


def list_column_keys(keys: Any) -> list[Any]:
    """Return an argument that names no column, one or several as a list without duplicates."""
    if isinstance(keys, list | tuple | set | pd.Index):
        return list(dict.fromkeys(as_list(keys)))
    return [] if keys is None else [keys]


def normalize_batch_key(batch_key: Any) -> Any:
    """Return `batch_key` as it is stored: `None`, one name, or a list of several."""
    keys = list_column_keys(batch_key)
    return keys[0] if len(keys) == 1 else keys or None


def combine_labels(columns: list[Labels]) -> Labels | None:
    """Label each cell with its combination of `columns`, which is missing if any of its values is."""
    if len(columns) < 2:
        return columns[0] if columns else None
    is_complete = np.all([labels.codes >= 0 for labels in columns], axis=0)
    codes = np.full(len(is_complete), -1)
    codes[is_complete] = combine_codes(*(labels.codes[is_complete] for labels in columns))
    rows = np.flatnonzero(is_complete)[find_first_indices(codes[is_complete])]
    names = [", ".join(str(labels.names[labels.codes[row]]) for labels in columns) for row in rows]
    missing = {name: count for labels in columns for name, count in labels.missing.items()}
    return Labels(codes, names, " x ".join(labels.where for labels in columns), missing)


def as_text(values: Any) -> pd.Index:
    """Return the values as text, which is empty where they are missing."""
    values = np.asarray(values, object)
    values = np.where(pd.isna(values), "", values)
    return pd.Index([value.decode() if isinstance(value, bytes) else str(value) for value in values], dtype=object)


def flagged(var: Any, heading: str) -> np.ndarray:
    """Mark the features that are true in a column whose name fits a pattern, with any suffix from a concatenation."""
    names = [name for name in var.columns if re.fullmatch(f"(?:{heading})(-.+)?", str(name), re.IGNORECASE)]
    return np.any([np.zeros(len(var.index), bool), *(text_column(var, name) == "True" for name in names)], axis=0)


def text_column(var: Any, key: str, argument: str = "") -> pd.Index:
    """Fetch a column of `var` as text."""
    return as_text(column(var, key, argument, "var"))
