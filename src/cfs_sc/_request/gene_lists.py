"""Match the user's lists of genes to the study: `base`, `orderable`, `include` and `exclude`."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing, log_info, log_warning, nearest
from .._wording import arg
from .columns import as_list
from .gene_files import gene_table, read_genes
from .names import GeneNames
from .spelling import ENSEMBL, as_index, without_version


@dataclass(frozen=True)
class GeneLists:
    """Columns of the matrix, in the user's order."""

    names: GeneNames  # with the vendor's IDs, where the study has none
    base: np.ndarray
    included: np.ndarray
    excluded: np.ndarray
    absent_from_base: list[str]
    vendor_symbols: pd.Index | None  # per gene: empty where it has no probe


def read_lists(names: GeneNames, arguments: dict[str, Any]) -> GeneLists:
    """Find the genes of each argument. Only `include` must be found whole."""
    vendor_symbols = None
    if arguments.get("orderable") is not None:
        vendor_symbols, ids = _probes(names, as_table(arguments["orderable"], "orderable"))
        names = replace(names, ensembl_ids=names.ensembl_ids.where(names.ensembl_ids != "", ids))
    (base, lacking), (excluded, unknown) = (_find(names, arguments.get(name), name) for name in ("base", "exclude"))
    if lacking:
        log_warning(
            f"{len(lacking):,} of the base panel's {len(lacking) + len(base):,} genes are not in this study, so what "
            f"they show is not known: {listing(lacking, 5)}."
        )
    if unknown:
        hint = nearest(unknown[0], names.symbols.tolist())
        log_warning(f"{arg('exclude')} names {listing(unknown, 8)}, which the study does not have.{hint}")
    included = locate(names, arguments.get("include"), "include")
    if len(clash := np.intersect1d(included, excluded)):
        raise ValueError(f"{listing(names.symbols[clash])} cannot be in both {arg('include')} and {arg('exclude')}.")
    if (in_base := np.isin(included, base)).any():
        log_info(f"The base has {listing(names.symbols[included[in_base]])} already, so they take no slot.")
    included = included[~in_base]
    if vendor_symbols is not None and len(clash := included[vendor_symbols[included] == ""]):
        raise ValueError(
            f"{arg('include')} names {listing(names.symbols[clash])}, for which {arg('orderable')} has no probe."
        )
    return GeneLists(names, base, included, excluded, lacking, vendor_symbols)


def as_table(given: Any, argument: str) -> pd.DataFrame:
    """Take a name, several, a table or the path of a file."""
    if isinstance(given, os.PathLike):
        return read_genes(given)
    if isinstance(given, pd.DataFrame):
        if list(given.columns) == ["symbol", "ensembl_id"]:
            return given.fillna("").astype(str)
        return gene_table(pd.DataFrame([list(given.columns), *given.to_numpy().tolist()]))
    if isinstance(given, str) and re.search(r"\.(csv|tsv|txt|json|xlsx?)$", given, re.IGNORECASE):
        raise ValueError(f"{argument}={given!r} would be one gene. For a file, pass cfs.io.read_genes({given!r}).")
    genes = [] if given is None else as_list(given)
    if any(isinstance(name, bool | np.bool_) for name in genes):
        raise ValueError(f"{argument} takes names, not a mask. Pass adata.var_names[mask], or use mask_var=.")
    symbols = as_index(list(map(str, genes)))
    ids = symbols.where([re.fullmatch(ENSEMBL, name) is not None for name in symbols], "")
    return pd.DataFrame({"symbol": symbols, "ensembl_id": ids})


def locate(names: GeneNames, given: Any, argument: str) -> np.ndarray:
    """Return the positions of genes that must each be found once, in the order given and without repeats."""
    return names.locate(_best_names(names, as_table(given, argument)), argument)


def _best_names(names: GeneNames, table: pd.DataFrame) -> list[str]:
    """Name each gene by its ID where the study has that, as symbols change."""
    if table.empty:
        return []
    symbols, ids = table["symbol"], table["ensembl_id"].map(without_version)
    known = ids.isin(names.ensembl_ids.map(without_version)) & (ids != "") & (symbols != table["ensembl_id"])
    return ids.where(known | (symbols == ""), symbols).tolist()


def _find(names: GeneNames, given: Any, argument: str) -> tuple[np.ndarray, list[str]]:
    """Return the positions of all genes that the list names, and the names that match none."""
    found = names.find(_best_names(names, as_table(given, argument)))
    positions = np.array([position for own in found.values() for position in sorted(own)], np.int64)
    # Another feature of the same symbol would be the same line of an order.
    twins = np.flatnonzero(names.symbols.isin(names.symbols[positions]) & names.is_gene & (argument == "base"))
    return pd.unique(np.append(positions, twins)), [name for name, own in found.items() if not own]


def _probes(names: GeneNames, table: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    """Return the vendor's symbol and ID for each gene of the study, or empty text where it has no probe."""
    table = table.assign(ensembl_id=table["ensembl_id"].map(without_version)).sort_values("ensembl_id")
    ids = names.ensembl_ids.map(without_version)
    # Some symbols, such as C3, are the same in two species.
    species = table["ensembl_id"].str.rstrip("0123456789")
    hits = (table["symbol"].isin(names.symbols) | table["ensembl_id"].isin(ids[ids != ""])).groupby(species).sum()
    if not hits.any():
        raise ValueError(
            f"{arg('orderable')} has none of this study's genes, such as {listing(names.symbols[:3])}. "
            "Check the species."
        )
    usable = table[(species == hits.idxmax()) | (species == "")]

    def rows(options: pd.DataFrame, key: str, wanted: pd.Index) -> np.ndarray:
        return (
            options[options[key] != ""].drop_duplicates(key).set_index(key, drop=False).reindex(wanted).to_numpy(object)
        )

    by_id, by_symbol = rows(table, "ensembl_id", ids), rows(usable, "symbol", names.symbols)
    by_symbol[(ids != "") & (by_symbol[:, 1] != "")] = np.nan
    found = pd.DataFrame(np.where(pd.isna(by_id), by_symbol, by_id), columns=table.columns)
    found = found.mask((found.duplicated() | ~names.is_gene), axis=0)
    symbols = found["symbol"].mask((found["symbol"] == "") | (found["symbol"].str.match(ENSEMBL) == 1), names.symbols)
    return as_index(symbols.fillna("").tolist()), as_index(found["ensembl_id"].fillna("").tolist())
