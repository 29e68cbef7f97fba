"""The two files that the Xenium Panel Designer asks for: the gene list, and a reference of annotated cells."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from zipfile import ZipFile

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy.io import mmwrite

from .. import get
from .._messages import listing, log_warning, without_info
from .._request.columns import as_text
from .._request.features import read_features
from .._request.spelling import ENSEMBL, without_version
from .._store import read_result
from .._wording import arg
from ._files import StrPath, check_destination, writing
from ._tables import as_csv, write_csv

REFERENCE_CELLS = 50_000
# A stored count takes about four bytes in the zip, of which the designer accepts 500 MB.
MOST_COUNTS, MOST_BYTES = 100_000_000, 500_000_000


def write_xenium(adata: AnnData, path: StrPath, *, key: str = "cfs", overwrite: bool = False) -> None:
    """Write the panel as a Xenium custom gene list, with the header ``Gene,Ensembl ID,Probe sets,Force``.

    That layout comes from a third party's converter, not from 10x Genomics' own documents: check it against the
    current template before ordering. With ``orderable=``, the symbols and IDs are the vendor's. An unknown ID is left
    empty, and a message names the gene. Genes from ``include=`` are marked ``forced``.

    Parameters
    ----------
    adata, path, key, overwrite
        As in :func:`write_panel`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cfs.io.write_xenium(adata, f"{folder}/xenium.csv")
    ...     pathlib.Path(folder, "xenium.csv").read_text().splitlines()[0]
    'Gene,Ensembl ID,Probe sets,Force'
    """
    panel = get.panel(adata, key=key).reset_index()
    symbols, ids = panel.get("vendor_symbol", panel["symbol"]).astype(str), panel["ensembl_id"].astype(str)
    if (result := read_result(adata, key))["format_version"] == 1:
        # Its symbols are as the object spelled them.
        names = read_features(adata.var, adata.var_names, result["params"].get("gene_symbols"))
        symbols = panel["gene"].map(dict(zip(names.index, names.symbols, strict=True))).astype(str)
    if len(numbered := symbols[symbols.str.isdigit()]):
        raise ValueError(
            f"Genes {listing(numbered, 5)} have only a number for a name, so they cannot be ordered. Put the symbols "
            "in a column of adata.var, and select again."
        )
    ids = ids.where(ids.str.fullmatch(ENSEMBL), "").map(without_version)
    force = np.where(panel["role"] == "included", "forced", "")
    table = pd.DataFrame({"Gene": symbols, "Ensembl ID": ids, "Probe sets": "", "Force": force})
    write_csv(table, path, overwrite)
    if len(unknown := symbols[ids == ""]):
        log_warning(
            f"The Ensembl ID is unknown and left empty for {listing(unknown, 8)}. Fill it in before ordering, "
            "or put the IDs in adata.var['gene_ids'] and select again."
        )
    if len(unnamed := symbols[symbols.str.fullmatch(ENSEMBL)]):
        log_warning(
            f"The symbol is unknown for {listing(unnamed, 8)}. "
            f"Select with {arg('gene_symbols', ...)} to name the genes."
        )
    if len(repeated := symbols[table.duplicated()]):
        log_warning(f"The list holds {listing(repeated.unique(), 8)} more than once. Check the names before ordering.")


@without_info()
def write_xenium_reference(
    adata: AnnData,
    path: StrPath,
    *,
    cell_type_key: str | None = None,
    max_cells: int = REFERENCE_CELLS,
    key: str = "cfs",
    overwrite: bool = False,
) -> None:
    """Write the single-cell reference for the Xenium Panel Designer: a zip of whole counts and cell types.

    It holds all genes, and a sample of the cells that the selection used, drawn evenly from groups, donors and types.
    The counts are those of the matrix or, if that is logged, those behind it. It names the cells.

    Parameters
    ----------
    adata, path, key, overwrite
        As in :func:`write_panel`.
    cell_type_key
        The column of ``obs`` to annotate the cells with. By default the selection's or, if it had none, its states.
    max_cells
        The most cells to write. There are fewer if the zip would exceed 500 MB.

    Examples
    --------
    >>> import tempfile, zipfile
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", cell_type_key="cell_type")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cfs.io.write_xenium_reference(adata, f"{folder}/reference.zip")
    ...     with zipfile.ZipFile(f"{folder}/reference.zip") as archive:
    ...         archive.namelist()
    ['matrix.mtx.gz', 'features.tsv.gz', 'barcodes.tsv.gz', 'annotations.csv']
    """
    # Reading cells imports numba, which the other files need not wait for.
    from .._reporting.reference import sample_reference_cells

    result = read_result(adata, key)
    check_destination(path, overwrite=overwrite)
    counts, rows, annotations, names = sample_reference_cells(adata, key, cell_type_key, max_cells, MOST_COUNTS)
    features = pd.DataFrame({"id": names.ensembl_ids.map(without_version), "symbol": names.symbols}).set_axis(
        names.index
    )
    if "probes" in result:
        probes = result["probes"].astype(str).drop_duplicates("gene").set_index("gene").reindex(names.index)
        features = features.mask(probes.notna().to_numpy() & (probes != "").to_numpy(), probes.to_numpy())
    features = features[names.is_gene].map(_one_field)
    if (features["id"] == "").all():
        log_warning(
            f"The reference has no Ensembl IDs. Put them in var['gene_ids'], or select with {arg('orderable', ...)}."
        )
    features["id"] = make_index_unique(as_text(features["id"].mask(features["id"] == "", features["symbol"])))
    barcodes = make_index_unique(as_text(adata.obs_names[rows]).map(_one_field))

    with writing(path, overwrite=overwrite) as file:
        with ZipFile(file, "w") as archive:
            with _gzipped(archive, "matrix.mtx.gz") as member:
                mmwrite(member, counts.T, field="integer", symmetry="general")
            with _gzipped(archive, "features.tsv.gz") as member:
                member.write(
                    "".join(f"{id_}\t{symbol}\tGene Expression\n" for id_, symbol in features.to_numpy()).encode()
                )
            with _gzipped(archive, "barcodes.tsv.gz") as member:
                member.write("".join(f"{barcode}\n" for barcode in barcodes).encode())
            archive.writestr("annotations.csv", as_csv(pd.DataFrame({"barcode": barcodes, "annotation": annotations})))
        if file.tell() > MOST_BYTES:
            raise ValueError(f"A reference of {len(rows):,} cells would exceed 500 MB. Lower max_cells.")


@contextmanager
def _gzipped(archive: ZipFile, name: str) -> Iterator[BufferedIOBase]:
    with archive.open(name, "w") as member, gzip.GzipFile("", "wb", 2, member, mtime=0) as file:
        yield file


def _one_field(name: str) -> str:
    """Replace what would break a line of a TSV file, or start a formula."""
    return re.sub(r'[\t\r\n"]|^\s*[=+\-@]', "_", name)
