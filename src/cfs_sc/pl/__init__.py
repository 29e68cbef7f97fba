"""Plots of stored results. Each takes ``ax=``, returns the Axes, and leaves `adata` as it was."""

from ._curves import explained, training
from ._effects import donors, effects
from ._embedding import embedding
from ._evaluation import evaluation, forecast
from ._genes import evidence, panel, stability

__all__ = [
    "donors",
    "effects",
    "embedding",
    "evaluation",
    "evidence",
    "explained",
    "forecast",
    "panel",
    "stability",
    "training",
]
