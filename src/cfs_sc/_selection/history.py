"""The record of a training run. It needs no torch."""

import numpy as np

History = dict[str, np.ndarray]
HISTORY_COLUMNS = ("loss", "temperature", "sharpness")


def create_empty_history() -> History:
    """Return the history of a selection without training."""
    return {name: np.zeros(0) for name in HISTORY_COLUMNS}
