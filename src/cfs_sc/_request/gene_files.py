"""Read a list of genes as people and vendors save it, into a table of symbols and IDs."""

import json
import os
import re
import warnings
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from .._messages import listing
from .._wording import arg
from .gene_classes import CONTROL_PROBE, named_like
from .spelling import GENE_ID, as_index, split_names, without_version

# Best first: a table often names each gene in several ways, as panel.csv does.
HEADINGS = (
    r"genes?",
    r"(gene|hgnc|mgi|approved)? ?symbols?|feature name",
    r"gene ?names?",
    r"(ensemble?( gene)?|gene|feature) ?ids?|ensemble?",
    r"(marker|feature|target|name)s?",
    r"ids?|x|v1|(.* )?genes?( .*)?",
)
NO_HEADING, LOOSEST, HEADING_ROWS = len(HEADINGS), len(HEADINGS) - 1, 50
NAME, LIKE_A_GENE = r"\S*[A-Za-z]\S*", r"[A-Z][A-Z\d-]{2,11}|[A-Z][a-z]+\d\w*"
MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|d[eéi][cz])[a-z]*\.?"
# What becomes of MARCH1 or SEPT2: 1-Mar, Sep-02, 2024-03-01 or the day's number, 45352. The worm has a gene sep-1.
DATE = rf"\d\d?[-./ ]+{MONTH}(?:[-./ ]+\d+)?|{MONTH}[-./ ]+\d\d+(?:, \d+)?|\d+[-./]\d+[-./]\d+(?:[ T].*)?|[34]\d{{4}}"
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
PADDING = " \t\xa0\u200b\u202f\ufeff\x1a"


def read_genes(path: str | os.PathLike[str], *, column: str | int | None = None) -> pd.DataFrame:
    r"""Read genes from a file, for ``base=``, ``orderable=``, ``include=`` or ``exclude=``.

    The file is UTF-8 text: a plain list, a table such as a vendor's CSV or a MERFISH codebook, or Xenium's
    ``gene_panel.json``. Blanks, control probes and repeats are skipped.

    Parameters
    ----------
    path
        The file to read.
    column
        The heading of the genes' column, or its number from 1, where the file leaves that in doubt.

    Returns
    -------
    pandas.DataFrame
        A row for each gene, in the file's order, with ``symbol`` and ``ensembl_id``. One of them may be empty.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cfs_sc as cfs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "base.csv").write_text("Gene,Ensembl ID\nCD3D,ENSG00000167286\nBlank-1,")
    ...     cfs.io.read_genes(f"{folder}/base.csv").values.tolist()
    [['CD3D', 'ENSG00000167286']]
    """
    try:
        text = Path(path).expanduser().read_text("utf-8-sig")
        return gene_table(_panel_json(text) if text.lstrip().startswith("{") else _cells(text), column)
    except UnicodeDecodeError:
        raise ValueError(f"{str(path)!r} is not UTF-8 text. In Excel, save it as 'CSV UTF-8'.") from None
    except ValueError as error:
        raise ValueError(f"{str(path)!r}: {error}") from None


def _panel_json(text: str) -> pd.DataFrame:
    try:
        kinds = [target["type"] for target in json.loads(text)["payload"]["targets"]]
        genes = [(kind["data"]["name"], kind["data"].get("id") or "") for kind in kinds if kind["descriptor"] == "gene"]
    except KeyError, TypeError:
        raise ValueError("it is JSON, but not a Xenium gene_panel.json with payload.targets.") from None
    return pd.DataFrame([("symbol", "ensembl_id"), *genes])


def _cells(text: str) -> pd.DataFrame:
    """Split the text into cells, in rows that are numbered as its lines are, from 0."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip() and not line.startswith("#")] or [""]
    shares = {mark: np.mean([mark in line for line in lines]) for mark in "\t;,| "}
    shares[" "] = 1e-9 * (shares[" "] > 0.5)
    mark = max(shares, key=shares.__getitem__)
    names = range(max(line.count(mark) for line in [*text.split("\n"), ""]) + 1)
    options = {"keep_default_na": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        return pd.read_csv(StringIO(text), sep=mark, header=None, names=names, dtype=object, **options)
    except pd.errors.ParserError as error:
        raise ValueError(f"it is not valid CSV. Check its quotes ({error}).") from None


def gene_table(cells: pd.DataFrame, column: str | int | None = None) -> pd.DataFrame:
    """Find the symbols and IDs among cells of text, whose heading, if there is one, is one of the rows."""
    # A leading apostrophe or ="..." keeps a spreadsheet from converting a name.
    cells = cells.fillna("").map(lambda cell: str(cell).strip(PADDING))
    cells = cells.replace(r"""^="(.*)"$|^'(.*?)'?$""", r"\1\2", regex=True)
    is_heading = cells.head(HEADING_ROWS).map(_heading_rank).min(axis=1).reindex(cells.index) < LOOSEST
    cells = cells[(is_heading | ~cells[0].str.match(f"(?!{SPREADSHEET_ERROR})#|sep=")) & (cells != "").any(axis=1)]
    body, position = _genes_column(cells, "" if column is None else str(column))
    symbols, ids = split_names(as_index(body[position].tolist()))
    for other in body.columns[_share(body, GENE_ID) > 0.5][:1]:
        ids = ids.where(ids != "", split_names(as_index(body[other].tolist()))[1])
    table = pd.DataFrame({"symbol": symbols, "ensembl_id": ids.map(without_version)}).set_axis(body.index)
    for fault, problem in (
        ((table == "").all(axis=1), "has no gene. Fill it in, or delete the line."),
        (table["symbol"].str.fullmatch(SPREADSHEET_ERROR), "holds a spreadsheet error where a gene should be."),
        (table["symbol"].str.contains(r"[,;\t] ?\w"), "holds several names. Put each gene on its own line."),
        (
            table["symbol"].str.fullmatch(DATE, case=False),
            "looks like a gene that Excel turned into a date, as it does with MARCH1 and SEPT2. Format the column as "
            "Text and type the gene again, or use its Ensembl ID.",
        ),
    ):
        if fault.any():
            raise ValueError(f"line {fault.idxmax() + 1} ({table['symbol'][fault].iloc[0]!r}) {problem}")
    return table[~named_like(symbols, CONTROL_PROBE)].drop_duplicates().reset_index(drop=True)


def _genes_column(cells: pd.DataFrame, column: str) -> tuple[pd.DataFrame, int]:
    """Return the rows below any heading, and the column that names their genes."""
    top, by_name = cells.head(HEADING_ROWS), bool(column) and not column.isdecimal()
    ranks = top.map((lambda cell: NO_HEADING * (cell.casefold() != column.casefold())) if by_name else _heading_rank)
    if (ranks < NO_HEADING).any(axis=None):
        # A title is narrower than its table, and a cell further down may just say "gene".
        best, widths = ranks.min(axis=1), (top != "").sum(axis=1)
        line = ((best >= LOOSEST) * 2 + (widths < widths.median()))[best < NO_HEADING].idxmin()
        body, rank = cells.loc[line + 1 :], ranks.loc[line]
        body = body[(body != cells.loc[line]).any(axis=1)]
        outside = [cells.loc[: line - 1], body.iloc[:, np.flatnonzero(cells.loc[line] != "")[-1] + 1 :]]
        # Symbols are preferred to IDs, and anything to row numbers.
        rank = (
            rank[rank < NO_HEADING]
            + NO_HEADING * (_share(body, GENE_ID) > 0.5)
            + 2 * NO_HEADING * (_share(body, NAME) < 0.5)
        )
        rivals = rank.index[rank == rank.min()].tolist()
    elif by_name:
        raise ValueError(f"no column is headed {column!r}. It begins with {listing(top.head(1).to_numpy().ravel())}.")
    else:
        # pandas and R leave the heading of the row names empty.
        body = cells.iloc[int(len(cells) > 1 and not cells.iloc[0, 0] and cells.iloc[1:, 0].all()) :]
        if len(body) == 1 and not column and not _share(body, GENE_ID).iloc[1:].any():
            cells = body = body.stack().loc[lambda names: names != ""].droplevel(1).to_frame(0)
        are_ids = _share(body, GENE_ID) > 0.5
        rivals = body.columns[(_share(body, NAME) > 0.9) & ~are_ids & (body.nunique() > len(body) / 2)].tolist()
        rivals = rivals or body.columns[are_ids].tolist() or [0]
        outside = [] if column or len(rivals) > 1 else [cells.drop(columns=[*rivals, *body.columns[are_ids]])]
    if body.empty:
        raise ValueError("it lists no genes.")
    _pass_over([cell for part in outside for cell in part.stack().items()])
    if column.isdecimal() and int(column) - 1 in body.columns:
        return body, int(column) - 1
    if len(rivals) > 1 or column.isdecimal():
        raise ValueError(
            f"columns {listing(own + 1 for own in rivals)} could each hold the genes. Put one gene on each line, or "
            f"choose one by its heading or number with {arg('column', ...)}."
        )
    return body, rivals[0]


def _pass_over(cells: list[tuple[tuple[int, int], str]]) -> None:
    """Name the text outside the genes' column or table. Refuse it if it looks like genes, which must not be lost."""
    texts = [text for _, text in cells if re.search("[A-Za-z]", text)]
    if not texts or "bit_names" in texts:  # the preamble of a MERFISH codebook
        return
    if strays := [f"line {line + 1} has {text!r}" for (line, _), text in cells if re.fullmatch(LIKE_A_GENE, text)]:
        raise ValueError(
            f"{strays[0]} outside the list. Put each gene on its own line, or name a column with {arg('column', ...)}."
        )
    warnings.warn(f"Not read as genes: {listing(texts, 5)}.", stacklevel=1)


def _heading_rank(cell: str) -> int:
    words = re.sub(r"[\W_]+", " ", cell).strip().lower()
    return next((i for i, pattern in enumerate(HEADINGS) if re.fullmatch(pattern, words)), NO_HEADING)


def _share(cells: pd.DataFrame, pattern: str | re.Pattern[str]) -> pd.Series:
    """Return the share of each column's cells that match, of those that are not empty."""
    return pd.Series(
        {own: values[values != ""].str.fullmatch(pattern).mean() for own, values in cells.items()}, dtype=float
    ).fillna(0)
