"""Find a model's genes among an assay's features."""

import numpy as np

from .._messages import listing
from .._model.panel_model import PanelModel
from .names import GeneNames


def locate_model_genes(model: PanelModel, names: GeneNames) -> np.ndarray:
    """Return the assay's column for each gene of `model`, by its Ensembl ID, its symbol or its name in the study."""
    # Where genes are merely numbered, the same number is another gene in another object.
    genes = ["" if gene.isdigit() else gene for gene in model.genes]
    spellings = list(zip(model.ensembl_ids, model.symbols, genes, strict=True))
    matches, columns = names.find([name for spelling in spellings for name in spelling]), []
    for spelling in spellings:
        options = [matches.get(name, set()) for name in spelling]
        columns.append(next((min(positions) for positions in options if len(positions) == 1), -1))
    is_unmatched = (np.array(columns) < 0) | (np.bincount(np.add(columns, 1))[np.add(columns, 1)] > 1)
    if is_unmatched.any():
        raise ValueError(
            f"{is_unmatched.sum()} of the model's {len(columns)} genes are missing from the assay, or ambiguous there: "
            f"{listing(np.array(model.symbols)[is_unmatched].tolist(), 10)}. Name the assay's symbols with "
            "gene_symbols=, or fit a model on the genes that it has with cfs.tl.fit_model."
        )
    return np.array(columns)
