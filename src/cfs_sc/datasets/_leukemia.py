"""One leukemia patient's marrow before and after a transplant (Zheng et al. 2017)."""

import tarfile
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import numpy as np
import scipy.sparse as sp

from ._files import Cache, File, expect
from ._study import annotate

URL = "https://cf.10xgenomics.com/samples/cell-exp/1.1.0"
SUFFIX = "_filtered_gene_bc_matrices.tar.gz"
SAMPLES = {
    "healthy": "frozen_bmmc_healthy_donor1",
    "pre_transplant": "aml027_pre_transplant",
    "post_transplant": "aml027_post_transplant",
}
FILES = {
    condition: File("zheng_2017", sample + SUFFIX, f"{URL}/{sample}/{sample}{SUFFIX}")
    for condition, sample in SAMPLES.items()
}
N_CELLS = {"healthy": 1985, "pre_transplant": 3933, "post_transplant": 3965}


def leukemia(*, cache: Cache = None) -> ad.AnnData:
    """Load marrow from a leukemia patient before and after a transplant, and a healthy donor (Zheng et al. 2017).

    Parameters
    ----------
    cache
        The folder that has the files or gets them. The default is ``scanpy.settings.datasetdir``.

    Returns
    -------
    Sparse raw counts in ``X``. ``obs`` has ``background``, and ``condition`` and ``label`` (both ``healthy``,
    ``pre_transplant`` or ``post_transplant``). ``var`` has ``gene_ids`` and ``in_all_samples``, which marks the genes
    that the paper keeps: those detected in each of the three samples.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.leukemia()
    >>> list(adata.obs["label"].cat.categories)
    ['healthy', 'post_transplant', 'pre_transplant']
    >>> cfs.tl.select_genes(adata, "background")
    """
    samples = {name: file.load(partial(_read, n_cells=N_CELLS[name]), cache) for name, file in FILES.items()}
    # The samples draw their barcodes from one list, so a barcode alone does not name a cell.
    adata = ad.concat(samples, label="condition", index_unique="_", merge="same")
    detected = [sp.csr_matrix(sample[:, adata.var_names].X).getnnz(axis=0) > 0 for sample in samples.values()]
    adata.var["in_all_samples"] = np.all(detected, axis=0)
    condition = adata.obs["condition"]
    return annotate(adata, background=condition == "healthy", condition=condition, label=condition)


def _read(path: Path, n_cells: int) -> ad.AnnData:
    import scanpy as sc

    with tarfile.open(path, "r:gz") as archive, TemporaryDirectory() as folder:
        for name in ("matrix.mtx", "genes.tsv", "barcodes.tsv"):
            if member := archive.extractfile(f"filtered_matrices_mex/hg19/{name}"):
                Path(folder, name).write_bytes(member.read())
        adata = getattr(sc, "io", sc).read_10x_mtx(folder)  # scanpy 1.13 moved its readers
    expect("cells", adata.n_obs, n_cells)
    adata.X = sp.csr_matrix(adata.X)
    return adata
