"""The panel as CSV files that are safe to open in a spreadsheet."""

import re

import pandas as pd
from anndata import AnnData

from .. import get
from .._messages import listing, log_warning
from ._files import StrPath, write_text

FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
DATE = re.compile(r"(JAN|FEB|MAR|MARCH|APR|APRIL|MAY|JUN|JUL|AUG|SEP|SEPT|OCT|NOV|DEC)-?\d{1,2}", re.IGNORECASE)


def write_panel(adata: AnnData, path: StrPath, *, key: str = "cfs", overwrite: bool = False) -> None:
    """Write :func:`cfs_sc.get.panel` as a CSV file.

    A name that a spreadsheet would run as a formula gets a leading apostrophe. One that it would turn into a date,
    such as MARCH1, is written unchanged, and a message names it.

    Parameters
    ----------
    adata
        The object that :func:`cfs_sc.tl.select_genes` ran on.
    path
        The file to write. Missing folders are created.
    key
        The selection's ``key_added``.
    overwrite
        Replace an existing file instead of raising `FileExistsError`.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", n_genes=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cfs.io.write_panel(adata, f"{folder}/panel.csv")
    ...     pd.read_csv(f"{folder}/panel.csv")["rank"].tolist()
    [0, 1, 2]
    """
    write_csv(get.panel(adata, key=key).reset_index(), path, overwrite)


def write_effects(adata: AnnData, path: StrPath, *, key: str = "cfs", overwrite: bool = False) -> None:
    """Write :func:`cfs_sc.get.effects` as a CSV file.

    Parameters
    ----------
    adata, path, key, overwrite
        As in :func:`write_panel`.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", n_genes=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cfs.io.write_effects(adata, f"{folder}/effects.csv")
    ...     pd.read_csv(f"{folder}/effects.csv")["state"][0]
    'all cells'
    """
    write_csv(get.effects(adata, key=key), path, overwrite)


def write_csv(table: pd.DataFrame, path: StrPath, overwrite: bool) -> None:
    """Write a table of genes, and name those that Excel would mangle."""
    write_text(path, as_csv(table), overwrite=overwrite)
    if dates := [name for name in _texts(table) if DATE.fullmatch(name)]:
        log_warning(
            f"Excel may turn {listing(dates)} into dates. Import the gene columns as text instead of opening the file."
        )


def as_csv(table: pd.DataFrame) -> str:
    """Lay out a table so that a spreadsheet runs none of its text as a formula."""
    names = _texts(table)
    guarded = table.astype(dict.fromkeys(table.select_dtypes("category"), object))
    guarded = guarded.replace({name: f"'{name}" for name in names if FORMULA.match(name)})
    return guarded.to_csv(index=False, lineterminator="\n")


def _texts(table: pd.DataFrame) -> list[str]:
    return list(map(str, pd.unique(table.select_dtypes(exclude=["number", "bool"]).to_numpy(object).ravel())))
