"""The reader of gene lists, which lives with the other checks of a request."""

from .._request.gene_files import read_genes

__all__ = ["read_genes"]
