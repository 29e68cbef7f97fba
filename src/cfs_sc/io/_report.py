"""One HTML file that describes a panel to someone who has neither the data nor Python."""

import base64
import platform
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from jinja2 import Environment, StrictUndefined
from matplotlib import style

from .. import get, pl
from .._evaluation.forecast_summary import is_forecast
from .._messages import log_warning
from .._store import has_part, read_result
from ..pl._embedding import stored_embedding
from ..pl._style import FittedFigure
from ._files import StrPath, check_destination, write_text
from ._summary import outlook, places, state_rows, verdict

PACKAGES = ("cfs-sc", "anndata", "scanpy", "numpy", "scipy", "pandas", "scikit-learn", "torch", "matplotlib")
DPI = 144
CSS_DPI = 96
MOST_LISTED = 50
GENES_PER_PAGE = 50


def write_report(
    adata: AnnData,
    path: StrPath,
    *,
    key: str = "cfs",
    overwrite: bool = False,
    evaluation: pd.DataFrame | None = None,
    embedding: bool = True,
) -> None:
    """Write a self-contained HTML report: whether and where the groups differ, and each gene with its reason.

    It includes the result of :func:`cfs_sc.tl.stability` where one is stored. It names genes, columns and the
    groups' labels, but no cell, donor or file.

    Parameters
    ----------
    adata, path, key, overwrite
        As in :func:`write_panel`.
    evaluation
        A table from :func:`cfs_sc.tl.evaluate`, to include: the forecast, or scores against a label.
    embedding
        Plot a sample of the cells, as the selection stored them. For a panel of cfs-sc 0.2 they are read from the
        matrix, and left out with a message if that fails.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import cfs_sc as cfs
    >>> adata = cfs.datasets.simulate(300, 300, 500)
    >>> cfs.tl.select_genes(adata, "background")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cfs.io.write_report(adata, f"{folder}/report.html")
    ...     "A panel of 20 genes" in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    result = read_result(adata, key)
    check_destination(path, overwrite=overwrite)
    panel = get.panel(adata, key=key).reset_index()
    plots: dict[str, Callable[..., object]] = {"panel": pl.panel, "evidence": pl.evidence, "explained": pl.explained}
    if len(result["history"]["loss"]):
        plots["training"] = pl.training
    if "stability" in result:
        plots["stability"] = pl.stability
        stability = get.stability(adata, key=key)[["frequency", "one_donor"]]
        panel = panel.join(stability.reset_index(drop=True))

    images, parts = {}, dict[str, Any].fromkeys(["outlook", "selected_on", "states", "places"])
    if evaluation is not None:
        has_forecast = is_forecast(evaluation)
        images["forecast" if has_forecast else "evaluation"] = _image(partial(pl.evaluation, evaluation, key=key))
        parts["outlook"] = outlook(evaluation, key) if has_forecast else None
        parts["selected_on"] = {} if has_forecast else dict(evaluation[["panel", "selected_on"]].to_numpy())
    if has_part(result, "effects"):
        effects = get.effects(adata, key=key)
        states = state_rows(get.states(adata, key=key), effects, panel)
        parts |= {"states": states.to_dict("records"), "places": places(states, effects, panel)}
        panel = _with_detection_in_state(panel, effects)
        for start in range(0, len(panel), GENES_PER_PAGE):
            plots[f"effects{start}"] = partial(pl.effects, genes=panel["gene"][start : start + GENES_PER_PAGE])
    images |= {name: _image(partial(plot, adata, key=key)) for name, plot in plots.items()}
    if embedding:
        try:
            images["embedding"] = _image(partial(stored_embedding, adata, key=key))
        except (KeyError, ValueError) as error:
            # The reason may name a cell, so it goes to the log and not into the file.
            log_warning(f"The report has no embedding, as the cells could not be read again: {error}")

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"text": _text, "percent": _percent, "qvalue": _qvalue}
    html = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text("utf-8")).render(
        result=result,
        genes=panel.to_dict("records"),
        has_qvalues=has_part(result, "effects") and result["effects"]["qvalue"].notna().any(),
        verdict=verdict(result["contrast_pvalue"]),
        images=images,
        **parts,
        parameters=_flatten(result["params"]),
        versions={"Python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )
    write_text(path, html, overwrite=overwrite)


def _with_detection_in_state(panel: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """Put the detection rates of each reason's own cells in place of those of all cells."""
    keys, rates = ["gene", "state", "condition"], ["detection_target", "detection_background"]
    own = effects.drop_duplicates(keys).set_index(keys)[rates]
    return panel.drop(columns=rates).astype(dict.fromkeys(keys, str)).join(own, on=keys)


def _image(draw: Callable[..., object]) -> dict[str, Any]:
    """Draw a plot outside pyplot, which would keep the figure and might open a window."""
    # The user's own style, such as white text, may not suit the page.
    with style.context("default"):
        figure, png = FittedFigure(), BytesIO()
        draw(ax=figure.add_subplot())
        figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
    return {"data": base64.b64encode(png.getvalue()).decode(), "width": round(figure.get_figwidth() * CSS_DPI)}


def _flatten(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Name nested settings with a dot, and sort them, as h5ad and zarr do not keep their order."""
    return dict(sorted(pd.json_normalize(dict(parameters)).iloc[0].items()))


def _percent(share: float, digits: int = 0) -> str:
    return "–" if np.isnan(share) else f"{share:.{digits}%}"  # noqa: RUF001


def _qvalue(value: float) -> str:
    return "" if np.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.2g}"


def _text(value: Any) -> str:
    """Show a stored value alike before and after a save, which turns lists into arrays."""
    if not np.ndim(value):
        return str(value)
    values = np.asarray(value)
    if values.dtype == bool:
        return f"{values.sum():,} of {len(values):,} genes"
    rest = f" and {len(values) - MOST_LISTED:,} more" if len(values) > MOST_LISTED else ""
    return ", ".join(map(str, values[:MOST_LISTED])) + rest or "none"
