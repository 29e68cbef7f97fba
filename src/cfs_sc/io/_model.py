"""Save a model, and open it again."""

from pathlib import Path

from .._model.file_format import load_model, save_model
from .._model.panel_model import PanelModel, check_model
from ._files import StrPath, writing


def write_model(model: PanelModel, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a model to a file that holds no cell or donor, and that opens without pickle, torch or a GPU.

    Parameters
    ----------
    model
        From :func:`cfs_sc.get.model` or :func:`cfs_sc.tl.fit_model`.
    path
        The file to write. It is a numpy archive, so ``.npz`` is a fitting suffix.
    overwrite
        Replace a file that exists.

    Examples
    --------
    >>> import tempfile
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background", sample_key="donor", n_genes=10)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     cfs.io.write_model(cfs.get.model(adata), f"{directory}/model.npz")
    """
    check_model(model)
    with writing(path, overwrite=overwrite) as file:
        save_model(model, file)


def read_model(path: StrPath) -> PanelModel:
    """Read a file that :func:`cfs_sc.io.write_model` wrote.

    Parameters
    ----------
    path
        The model file.

    Returns
    -------
    PanelModel
        The model, for :func:`cfs_sc.tl.predict`.

    Examples
    --------
    >>> import tempfile
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> model = cfs.tl.fit_model(adata, adata.var_names[:30], cell_type_key="cell_type")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     cfs.io.write_model(model, f"{directory}/model.npz")
    ...     len(cfs.io.read_model(f"{directory}/model.npz").genes)
    30
    """
    return load_model(Path(path).expanduser())
