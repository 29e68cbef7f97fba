"""Model files: numpy's ``.npz`` archive of the model's arrays, without pickle."""

import zlib
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from .. import __version__
from .panel_model import PanelModel, deserialize_model, serialize_model

MODEL_FORMAT_VERSION = 1


def save_model(model: PanelModel, file: BinaryIO) -> None:
    """Write `model` to an open binary file."""
    arrays = {"cfs_model_format": np.array(MODEL_FORMAT_VERSION), "version": np.array(__version__)}
    np.savez_compressed(file, allow_pickle=False, **arrays | serialize_model(model))


def load_model(path: Path) -> PanelModel:
    """Read a file that `save_model` wrote."""
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            if archive["cfs_model_format"] <= MODEL_FORMAT_VERSION:
                return deserialize_model(archive)
            version = archive["version"]
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error) as error:
        raise ValueError(
            f"{path} is not a cfs-sc model file, or it is damaged ({error}). Write it again with cfs.io.write_model."
        ) from error
    raise ValueError(f"{path} was written by cfs-sc {version}, in a later model format. Upgrade cfs-sc.")
