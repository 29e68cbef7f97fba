from ._evaluate import evaluate
from ._fit_model import fit_model
from ._predict import predict
from ._select import select_genes
from ._stability import stability

__all__ = ["evaluate", "fit_model", "predict", "select_genes", "stability"]
