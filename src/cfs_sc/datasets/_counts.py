"""Read GEO's tables of counts, which write out every zero."""

import gzip
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

BLOCK_LINES = 1000


def read_counts(path: Path) -> AnnData:
    """Read a gzipped, tab-separated table of genes by cells into sparse cells by genes."""
    genes: list[str] = []
    blocks = []
    with gzip.open(path, "rt", encoding="utf-8") as file:
        header = file.readline().replace('"', "").rstrip("\n").split("\t")
        filled = ((number, *line.partition("\t")) for number, line in enumerate(file, 2) if not line.isspace())
        while lines := list(islice(filled, BLOCK_LINES)):
            numbers, names, _, values = zip(*lines, strict=True)
            try:
                counts = np.loadtxt(values, np.uint32, comments=None, delimiter="\t", ndmin=2)
                blocks.append(sp.csr_matrix(counts.reshape(len(lines), counts.shape[1]), dtype=np.float32))
            except ValueError as error:
                raise ValueError(
                    f"lines {numbers[0]:,} to {numbers[-1]:,} are not each a gene's name and a tab-separated whole "
                    f"number for each cell ({error})"
                ) from error
            genes += [name.strip('"') for name in names]
    # R leaves out the header's field above the gene names.
    if {block.shape[1] for block in blocks} not in ({len(header)}, {len(header) - 1}):
        raise ValueError("it is not a tab-separated table with one name for each column")
    obs, var = pd.DataFrame(index=header[-blocks[0].shape[1] :]), pd.DataFrame(index=genes)
    return AnnData(sp.vstack(blocks).T.tocsr(), obs=obs, var=var)
