"""A trained network with the names of its inputs and outputs, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .features import CountTransform

NAME_FIELDS = ("genes", "symbols", "ensembl_ids", "states", "conditions")


class Readout(NamedTuple):
    """The network, and the means of its simulated training cells in each state and group."""

    layers: list[tuple[np.ndarray, np.ndarray]]  # weights, inputs x outputs, and biases
    transform: CountTransform | None  # `None` where values are used as given
    count_profiles: np.ndarray  # states x groups x genes, after `transform`
    feature_profiles: np.ndarray  # states x groups x genes


class Prediction(NamedTuple):
    """One row for each cell."""

    state_probabilities: np.ndarray
    target_scores: np.ndarray  # 0 without a contrast
    program_scores: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class PanelModel:
    """A network that reads a cell's state and condition from a panel's counts alone.

    Get one from :func:`cfs_sc.get.model`, :func:`cfs_sc.tl.fit_model` or :func:`cfs_sc.io.read_model`, and apply it
    with :func:`cfs_sc.tl.predict`. It holds weights, names and the means of whole states, and no cell or donor.

    Attributes
    ----------
    genes, symbols, ensembl_ids : list of str
        The genes that it reads: their ``var_names`` in the study, their symbols, and any IDs.
    states : list of str
        The cell types or clusters that it assigns.
    conditions : list of str
        The background and then the target's labels. Empty if it was fitted without a contrast.

    Examples
    --------
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "condition", background="healthy", cell_type_key="cell_type", n_genes=10)
    >>> model = cfs.get.model(adata)
    >>> isinstance(model, cfs.PanelModel), model.conditions
    (True, ['healthy', 'disease'])
    """

    genes: list[str]
    symbols: list[str]
    ensembl_ids: list[str]
    states: list[str]
    conditions: list[str]
    _readout: Readout

    def __repr__(self) -> str:
        return f"PanelModel({len(self.genes)} genes, {len(self.states)} states, {len(self.conditions)} conditions)"


def check_model(model: object) -> None:
    """Raise a TypeError unless `model` is a `PanelModel`."""
    if not isinstance(model, PanelModel):
        raise TypeError(
            f"model must be a cfs.PanelModel, not a {type(model).__name__}. Get one from cfs.get.model(adata), "
            "cfs.tl.fit_model or cfs.io.read_model(path)."
        )


def apply_network(model: PanelModel, features: np.ndarray) -> Prediction:
    """Return the network's outputs for `features`, cells x genes."""
    *hidden_layers, (last_weights, last_biases) = model._readout.layers
    for weights, biases in hidden_layers:
        features = np.maximum(features @ weights + biases, 0)
    bounds = np.cumsum([len(model.states), max(len(model.conditions), 1)])
    states, conditions, programs = np.split(features @ last_weights + last_biases, bounds, axis=1)
    return Prediction(softmax(states, axis=1), softmax(conditions, axis=1)[:, 1:].sum(axis=1), programs)


def serialize_model(model: PanelModel) -> dict[str, np.ndarray]:
    """Return the arrays that `uns` and model files store. docs/model.md lists them."""
    readout = model._readout
    arrays = {name: np.array(getattr(model, name), str) for name in NAME_FIELDS}
    for index, (weights, biases) in enumerate(readout.layers):
        arrays |= {f"weights_{index}": weights, f"biases_{index}": biases}
    if readout.transform is not None:
        arrays["transform"] = np.array(readout.transform)
    return arrays | {"count_profiles": readout.count_profiles, "feature_profiles": readout.feature_profiles}


def deserialize_model(arrays: Mapping[str, Any]) -> PanelModel:
    """Rebuild a model from copies of the arrays of `serialize_model`."""

    def copy_array(name: str) -> np.ndarray:
        return np.array(arrays[name], np.float32)

    layer_count = max(sum(name.startswith("weights_") for name in arrays), 1)
    readout = Readout(
        [(copy_array(f"weights_{index}"), copy_array(f"biases_{index}")) for index in range(layer_count)],
        CountTransform(*map(float, arrays["transform"])) if "transform" in arrays else None,
        copy_array("count_profiles"),
        copy_array("feature_profiles"),
    )
    return PanelModel(**{name: list(map(str, arrays[name])) for name in NAME_FIELDS}, _readout=readout)
