"""The one place that decides what each feature is: its symbol, its ID, and whether it is a gene.

Converters and concatenation rename columns freely, so a column is judged by its values. Its name only breaks ties.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from .columns import as_text, flagged, text_column
from .gene_classes import NOT_A_GENE, named_like
from .names import GeneNames
from .spelling import are_numbered, as_index, split_names, symbol_share, without_repeat_numbers

SYMBOL_HEADINGS = (
    r"(gene|hgnc|mgi)?.?symbols?|feature.name|gene.?names?|features|.index",
    r"(?!.*(ortho|homolog|alias|synonym)).*(symbol|name|gene).*",
)
# CELLxGENE has no symbol for nearly half of its genes.
ENOUGH_SYMBOLS = 0.25
# Beside one of these, any other value is another assay.
RNA_ASSAY = r"gene.?expression|gex|endogenous"
# These also occur among biotypes, so beside them only a known value is.
RNA = r"m?rna|genes?|transcript(ome)?s?|expression"
OTHER_ASSAY = (
    r".*(capture|codeword|control|antibod).*|adt|hto|ab|cite|prot(eins?)?(.expression)?|peaks?|atac|crispr|guides?"
    r"|s?grna|hashtags?|spike.?ins?|ercc|negative|blank|falsecode"
)
MOST_ASSAYS = 12
MISSING_NAMES = ("nan", "NaN", "NA", "<NA>", "None")


def read_features(var: Any, index: pd.Index, gene_symbols: str | None = None) -> GeneNames:
    """Identify the features from `var` and its `index`. `gene_symbols` names the column of symbols."""
    index, texts = as_text(index), _text_columns(var)
    named = {name: split_names(values) for name, values in texts.items() if _may_name_genes(values)}
    symbols, ids = split_names(index)
    columns = {name: rest for name, (rest, _) in named.items() if symbol_share(rest) >= ENOUGH_SYMBOLS}
    if gene_symbols is not None:
        symbols = _first_filled([split_names(text_column(var, gene_symbols, "gene_symbols"))[0], symbols])
    elif (share := _rating(symbols)) < 0.5 and (better := _symbol_columns(columns, texts, share)):
        symbols = _first_filled([named[name][0] for name in better if name in named])
    ids = _first_filled([ids, *_own_ids(ids, [found for _, found in named.values()])])
    symbols = _first_filled([without_repeat_numbers(symbols, list(columns.values())), ids, index])

    is_other = named_like(index, NOT_A_GENE) | (not symbols.equals(index) and named_like(symbols, NOT_A_GENE))
    for values in texts.values():
        is_other |= _of_other_assay(values)
    is_other |= flagged(var, r"(is.?)?spike.?(in)?s?")
    return GeneNames(index, symbols, ids, ~is_other)


def _text_columns(var: Any) -> dict[str, pd.Index]:
    texts = {}
    for name in var.columns:
        if isinstance(name, str) and var[name].dtype.kind in "OUST":
            values = text_column(var, name)
            texts[name] = values.where(~values.isin(MISSING_NAMES), "")
    return texts


def _may_name_genes(values: pd.Index) -> bool:
    return values.nunique() > ENOUGH_SYMBOLS * (values != "").sum()


def _rating(names: pd.Index) -> float:
    """From 0 to 1, how well the names would do as symbols. gene1 and gene2 are only better than nothing."""
    return symbol_share(names) * (0.1 if are_numbered(names) else 1)


def _symbol_columns(columns: dict[str, pd.Index], texts: dict[str, pd.Index], to_beat: float) -> list[str]:
    """Return the best column of symbols, then those that a concatenation split off from it."""

    def stem(name: str) -> str:
        return re.sub(r"(-.+|_[xy]|\.\d+)$", "", name.lower())

    def rank(name: str) -> tuple[int, float]:
        fits = [bool(re.fullmatch(heading, stem(name))) for heading in SYMBOL_HEADINGS]
        return [*fits, True].index(True), -_rating(columns[name])

    best = min((name for name in columns if _rating(columns[name]) > to_beat), key=rank, default=None)
    return [] if best is None else [best, *(name for name in texts if stem(name) == stem(best))]


def _own_ids(in_index: pd.Index, columns: list[pd.Index]) -> list[pd.Index]:
    """Keep the columns of IDs that agree with the fullest. One of orthologues would not."""
    found = sorted(
        (ids for ids in [in_index, *columns] if (ids != "").any()), key=lambda ids: -(ids != "").mean().round(1)
    )

    def species(ids: pd.Index) -> str:
        return re.sub(r"[\d.]+$", "", ids[ids != ""][0])

    return [ids for ids in found if species(ids) == species(found[0])]


def _first_filled(columns: list[pd.Index]) -> pd.Index:
    result = columns[0]
    for column in columns[1:]:
        result = result.where(result != "", column)
    return result


def _of_other_assay(values: pd.Index) -> np.ndarray:
    """Mark the features that a column of assay types says are not RNA. Any other column marks none."""
    kinds = as_index(values.unique().tolist())
    if len(kinds) <= MOST_ASSAYS:
        is_assay, is_rna, is_other = (kinds.str.fullmatch(p, case=False) for p in (RNA_ASSAY, RNA, OTHER_ASSAY))
        if is_assay.any():
            return values.isin(kinds[~is_assay & ~is_rna & (kinds != "")])
        if is_rna.any():
            return values.isin(kinds[is_other])
    return np.zeros(len(values), bool)
