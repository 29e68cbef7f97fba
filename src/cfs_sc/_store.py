"""The stored form of a result: three `var` columns and one `uns` entry. docs/results.md describes it."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from . import __version__
from ._messages import listing

FORMAT_VERSION = 3
COLUMNS = ("selected", "rank", "score")
ALL_CELLS = "all cells"  # the state of a comparison that pools them
DEFAULT_KEY = "cfs"
REQUIRED = {"format_version", "version", "params", "preprocessing", "contrast_pvalue", "history", "panel", "explained"}
# What an earlier format may lack, and only a new selection can supply.
OPTIONAL_PARTS = ("effects", "states", "donors", "embedding", "model")
AGAIN = "Run cfs.tl.select_genes again."


def check_key_name(key: str) -> None:
    """Refuse a key that could not be saved."""
    if not isinstance(key, str) or not key.strip(".") or "/" in key or "\\" in key:
        raise ValueError(f"key_added must be a name without a slash, not {key!r}.")


def check_key(adata: AnnData, key: str) -> None:
    """Refuse a key that could not be saved, or whose `uns` entry or `var` columns are not ours to replace."""
    check_key_name(key)
    if key in adata.uns and not _is_ours(adata.uns[key], key):
        raise ValueError(f"adata.uns[{key!r}] holds something else, which would be lost. Choose another key_added.")
    # Subsetting tools often drop `uns`, and concatenation keeps only the columns on which its parts agree.
    taken = [name for name in (f"{key}_{suffix}" for suffix in COLUMNS) if name in adata.var.columns]
    is_ours = f"{key}_selected" in taken and (key == DEFAULT_KEY or f"{key}_rank" in taken)
    if key not in adata.uns and taken and not is_ours:
        raise ValueError(f"adata.var already has {listing(taken)}, which would be lost. Choose another key_added.")


def write_result(adata: AnnData, key: str, columns: pd.DataFrame, entry: dict[str, Any]) -> None:
    """Write all of a result, or nothing."""
    entry = {"format_version": FORMAT_VERSION, "version": __version__} | _without_none(entry)
    before, old_entry = adata.var, adata.uns.get(key)
    var = before.copy()
    for name, values in columns.items():
        var[name] = values.to_numpy()
    try:
        adata.var = var
        adata.uns[key] = entry
    except BaseException:
        adata.var = before
        if old_entry is None:
            adata.uns.pop(key, None)
        else:
            adata.uns[key] = old_entry
        raise


def read_result(adata: AnnData, key: str) -> dict[str, Any]:
    """Return the `uns` entry of a selection, unless it no longer describes `adata`."""
    if key in adata.uns and _is_ours(adata.uns[key], key) and not _is_result(adata.uns[key]):
        raise ValueError(f"adata.uns[{key!r}] is only part of a result, as is left when objects are joined. {AGAIN}")
    if not _is_result(adata.uns.get(key)):
        others = [name for name, entry in adata.uns.items() if _is_result(entry)]
        fix = f"Pass key= with one of {listing(others)}." if others else "Run cfs.tl.select_genes first."
        raise KeyError(f"adata.uns[{key!r}] holds no panel. {fix}")
    entry = _in_memory(adata.uns[key])
    if entry["format_version"] > FORMAT_VERSION:
        raise ValueError(f"This panel was stored by cfs-sc {entry['version']}, in a later format. Upgrade cfs-sc.")
    entry = migrate_entry(entry)
    _check_current(adata, key, entry)
    return entry


def migrate_entry(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an entry of any format that has every key of the current one. A missing part is `None`."""
    is_format_1 = stored["format_version"] < 2
    # These limits disable the checks that need the recorded values.
    defaults = {"n_obs": np.inf, "n_eligible": 0, "genes_per_cell": 1, "drops_housekeeping": not is_format_1}
    entry = dict.fromkeys(OPTIONAL_PARTS) | defaults | stored
    # Saving turns lists into arrays.
    column_lists = {name: stored["params"].get(name) for name in ("batch_key", "covariate_keys")}
    entry["params"] = stored["params"] | {
        name: keys.tolist() for name, keys in column_lists.items() if isinstance(keys, np.ndarray)
    }
    if is_format_1:
        panel = stored["panel"]
        reasons = panel["role"].astype(str) + ": " + panel["direction"].astype(str) + " in the target"
        entry["panel"] = panel.assign(reason=reasons, state=ALL_CELLS)
    return entry


def has_part(result: dict[str, Any], name: str) -> bool:
    """Return whether `result` holds `name`, one of `OPTIONAL_PARTS`."""
    return result[name] is not None


def read_part(adata: AnnData, key: str, name: str) -> Any:
    """Return one of `OPTIONAL_PARTS`, or raise a KeyError if the stored format lacks it."""
    result = read_result(adata, key)
    if not has_part(result, name):
        raise KeyError(f"This panel was stored by cfs-sc {result['version']}, which kept no {name}. {AGAIN}")
    return result[name]


def add_part(adata: AnnData, key: str, name: str, value: Any) -> None:
    """Add `value` to a stored entry, which keeps its format."""
    adata.uns[key] = _in_memory(adata.uns[key]) | {name: value}


def _check_current(adata: AnnData, key: str, entry: dict[str, Any]) -> None:
    genes = np.asarray(entry["panel"]["gene"], str)
    if not (present := pd.Index(genes).isin(adata.var_names)).all():
        raise ValueError(
            f"adata holds only {present.sum()} of the panel's {len(genes)} genes. Renamed or dropped since the "
            f"selection: {listing(genes[~present].tolist(), 5)}. {AGAIN}"
        )
    if f"{key}_rank" in adata.var.columns:
        rank = np.asarray(adata.var[f"{key}_rank"], float)
        if adata.var_names[np.argsort(rank)[: np.isfinite(rank).sum()]].tolist() != genes.tolist():
            raise ValueError(f"var['{key}_rank'] and uns[{key!r}] name different genes, so one is outdated. {AGAIN}")
    if adata.n_obs > entry["n_obs"]:
        raise ValueError(
            f"The panel was chosen from {entry['n_obs']:,} cells, and adata now has {adata.n_obs:,}. {AGAIN}"
        )


def _is_result(entry: object) -> bool:
    return isinstance(entry, dict) and "format_version" in entry and (entry.keys() >= REQUIRED or _is_later(entry))


def _is_later(entry: dict[str, Any]) -> bool:
    return "version" in entry and "panel" in entry and entry["format_version"] > FORMAT_VERSION


def _is_ours(entry: Any, key: str) -> bool:
    """Recognise a result, or what a merge of several has left of one."""
    if not isinstance(entry, dict):
        return False
    parameters = entry.get("params")
    return (
        (isinstance(parameters, dict) and "drop_technical" in parameters)
        or bool(entry.keys() & {"contrast_pvalue", "n_changed_by_gates", "n_enough"})
        or ("format_version" in entry and (key == DEFAULT_KEY or "panel" in entry))
        or (key == DEFAULT_KEY and entry.keys() <= REQUIRED)
    )


def _in_memory(value: Any) -> Any:
    """Load the tables and arrays of an entry, which a lazily opened store leaves on disk."""
    if isinstance(value, dict):
        return {name: _in_memory(item) for name, item in value.items()}
    if hasattr(value, "to_memory"):
        return value.to_memory()
    return value.compute() if hasattr(value, "compute") else value


def _without_none(entry: dict[str, Any]) -> dict[str, Any]:
    """Leave out `None`, which older readers of h5ad cannot open."""
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in entry.items() if v is not None}
