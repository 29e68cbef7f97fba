"""See through what tools add to a gene's name: genomes, assays, IDs, and numbers that make it unique."""

import re
from collections import Counter
from os.path import commonprefix

import numpy as np
import pandas as pd

ENSEMBL = r"ENS[A-Z]*G\d+(?:\.\d+)?"
GENE_ID = re.compile(rf"({ENSEMBL}|FBgn\d{{7}}|WBGene\d{{8}})(?:[-_]PAR[-_]Y)?")
KNOWN_PREFIX = re.compile(r"(?:GRC[a-z]\d+(?:\.p\d+)?|hg\d\d|mm\d\d?|rna|RNA|gex|GEX)[-_:]+(?=[A-Za-z0-9])")
# An Entrez ID or a chromosome.
OTHER_SUFFIX = re.compile(r"(?<=\w)(?:\|\d+|__chr\w+)$")
FIRST_WORD = re.compile(r"[^-_:|]+[-_:|]")
# anndata's and R's way to tell repeats apart.
REPEAT = re.compile(r"(.+)[-.]([1-9]\d*)")
# Row numbers, coordinates, descriptions and the accessions of other databases are not symbols.
SYMBOL = re.compile(r"(?!.*\d{5})(?=.*[A-Za-z])\S{1,30}")
SEPARATORS = "-_:|.;, ()"
MOST_PREFIXES, FEWEST_NAMES = 4, 50


def as_index(names: list[str]) -> pd.Index:
    """Hold text in the same way under every version of pandas."""
    return pd.Index(names, dtype=object)


def split_names(names: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Return what is left of each name without its prefix and its ID, and that ID. Either may be empty."""
    rest, ids = _without_prefixes(names.tolist()), [""] * len(names)
    for i, name in enumerate(rest):
        if len(name) < 11 and name.isalnum():
            continue
        if found := GENE_ID.search(name):
            ids[i], rest[i] = found[1], name[: found.start()].strip(SEPARATORS) or name[found.end() :].strip(SEPARATORS)
            if REPEAT.fullmatch(name) and rest[i].isdigit():
                rest[i] = ""
        elif "|" in name or "__" in name:
            rest[i] = OTHER_SUFFIX.sub("", name)
    return as_index(rest), as_index(ids)


def _without_prefixes(names: list[str]) -> list[str]:
    """Drop known prefixes, and any few that nearly all names start with: a genome can be called anything."""
    some = names[:: max(1, len(names) // 2000)]
    words = Counter(found[0] for name in some if (found := FIRST_WORD.match(name))).most_common(MOST_PREFIXES)
    words = [(word, count) for word, count in words if count >= len(some) / 20]
    if len(some) >= FEWEST_NAMES and sum(count for _, count in words) >= 0.9 * len(some):
        for word, _ in words:
            own = [name for name in names if name.startswith(word)]
            prefix = re.sub(r"[^-_:|]*$", "", commonprefix(own))  # noqa: RUF071
            if np.mean([name[len(prefix) :][:1].isalpha() for name in own]) > 0.5:
                names = [name.removeprefix(prefix) for name in names]
    return [
        name[found.end() :] if not name.isalnum() and (found := KNOWN_PREFIX.match(name)) else name for name in names
    ]


def without_repeat_numbers(symbols: pd.Index, plain: list[pd.Index]) -> pd.Index:
    """Turn SRGN-1 into SRGN where that is there too, or where a `plain` column says so. NKX2-1 stays."""
    names = symbols.tolist()
    known = set(names)
    for i, name in enumerate(names):
        if ("-" in name or "." in name) and (found := REPEAT.fullmatch(name)):
            stem, number = found[1], int(found[2])
            in_turn = stem in known and (number == 1 or f"{name[: len(stem) + 1]}{number - 1}" in known)
            if in_turn or any(column[i] == stem for column in plain):
                names[i] = stem
    return as_index(names)


def symbol_share(names: pd.Index) -> float:
    """Return the share of the names that could be distinct symbols."""
    some = names[:: max(1, len(names) // 500)].tolist()
    return len({name for name in some if SYMBOL.fullmatch(name)}) / max(len(some), 1)


def are_numbered(names: pd.Index) -> bool:
    """Whether the names differ only in their digits, as gene1 and gene2 do."""
    some = names[:: max(1, len(names) // 500)]
    return len(some) >= FEWEST_NAMES and some.str.replace(r"\d", "", regex=True).nunique() < len(some) / 25


def without_version(name: str) -> str:
    """Drop the version suffix of an Ensembl ID. Any other name keeps its dots."""
    return name.partition(".")[0] if re.fullmatch(ENSEMBL, name) else name
