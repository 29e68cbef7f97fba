from . import datasets, get, io, pl, tl
from ._messages import NoContrastWarning
from ._model.panel_model import PanelModel
from ._selector import ContrastiveSelector
from ._settings import Training

__version__: str
__all__ = ["ContrastiveSelector", "NoContrastWarning", "PanelModel", "Training", "datasets", "get", "io", "pl", "tl"]
