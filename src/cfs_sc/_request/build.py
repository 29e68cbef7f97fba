"""Assemble a request from arguments, or again from the parameters that a selection stored."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from anndata import AnnData

from .._config import MIN_CELL_COUNT, get_config
from .._messages import listing, nearest
from .._settings import Options, Training
from .._store import read_result
from .._wording import arg
from .columns import Labels, column, combine_labels, list_column_keys, named_labels, obs_labels
from .covariates import Covariate
from .design import Design, Legend
from .features import read_features
from .gene_classes import CLONAL, GENOTYPE, HEMOGLOBIN, named_like
from .gene_lists import GeneLists, read_lists
from .genes import check_symbols, read_mask, signal_genes, unnamed_loci
from .groups import read_design
from .names import GeneNames
from .request import Request, Source

LABEL_ARGUMENTS = {"donors": "sample_key", "cell_types": "cell_type_key"}


def as_seed(rng: int | np.random.Generator | None) -> int:
    """Reduce any source of randomness to a number that can be stored and used again."""
    if isinstance(rng, Integral) and 0 <= int(rng) < 2**63:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except TypeError, ValueError:
        raise ValueError(
            f"{arg('rng')} must be a whole number from 0, a numpy Generator or None, not {rng!r}."
        ) from None


def array_request(
    matrix: Any,
    cell_names: Any,
    names: GeneNames,
    design: Design,
    legend: Legend,
    mask: np.ndarray,
    options: Options,
    drop_technical: object,
) -> Request:
    """Decide which genes count and which may be chosen."""
    if drop_technical not in (True, False):
        raise ValueError(f"drop_technical must be True or False, not {drop_technical!r}.")
    signal = signal_genes(names, mask, drop_technical=bool(drop_technical))
    choosable = signal & mask & ~(unnamed_loci(names) & bool(drop_technical))
    # Where antibodies were asked for in place of genes, they make up the totals.
    is_gene = names.is_gene if signal[names.is_gene].any() else signal
    is_donor_specific = named_like(names.symbols, f"{CLONAL}|{GENOTYPE}") & bool(drop_technical)
    is_hemoglobin = named_like(names.symbols, HEMOGLOBIN) & bool(drop_technical)
    source, none = Source(matrix, signal, is_gene, is_hemoglobin, cell_names, names.symbols), np.zeros(0, np.int64)
    return Request(
        source,
        design,
        legend,
        choosable,
        is_donor_specific,
        np.ones_like(mask),
        none,
        none,
        options,
        bool(drop_technical),
    )


def build_request(
    adata: AnnData, options: Options, arguments: dict[str, Any], *, has_contrast: bool = True
) -> tuple[Request, GeneLists, dict[str, Any]]:
    """Check the arguments of `select_genes`. Return the request, the lists of genes and the parameters to store."""
    matrix = get_matrix(adata, arguments.get("layer"))
    labels = {
        name: None if arguments.get(key) is None else obs_labels(adata.obs, arguments[key], key)
        for name, key in LABEL_ARGUMENTS.items()
    }
    batch_keys, covariate_keys = (list_column_keys(arguments.get(name)) for name in ("batch_key", "covariate_keys"))
    labels["batches"] = combine_labels([obs_labels(adata.obs, key, "batch_key") for key in batch_keys])
    covariates = [
        Covariate.from_values(column(adata.obs, key, "covariate_keys"), f"obs[{key!r}]") for key in covariate_keys
    ]
    sides = arguments.get("background"), arguments.get("target")
    if has_contrast:
        groups = obs_labels(adata.obs, arguments["background_key"], "background_key", named_labels(*sides))
    else:
        groups = _split_in_halves(adata.n_obs, options.seed)
    design, legend = read_design(
        groups,
        *sides,
        as_donors=arg("sample_key", batch_keys[0] if len(batch_keys) == 1 else ...),
        pooled=False,
        covariates=covariates,
        covariate_argument=arg("covariate_keys"),
        **labels,
    )
    names = read_features(adata.var, adata.var_names, arguments.get("gene_symbols"))
    mask = read_mask(adata.var, adata.n_vars, arguments.get("mask_var"))
    lists = read_lists(names, arguments)
    included = lists.included
    if len(clash := included[~mask[included]]):
        raise ValueError(
            f"{arg('include')} names {listing(names.symbols[clash])}, which {arg('mask_var')} rules out. "
            "Change one of them."
        )
    request = array_request(matrix, adata.obs_names, names, design, legend, mask, options, arguments["drop_technical"])
    if arguments["drop_technical"] and options.normalize:
        check_symbols(names)
    request = replace(
        request,
        source=replace(request.source, **_log_marks(adata, arguments.get("layer"))),
        choosable=request.choosable & ~np.isin(np.arange(adata.n_vars), np.append(lists.excluded, lists.base)),
        has_probe=request.has_probe if lists.vendor_symbols is None else np.asarray(lists.vendor_symbols != ""),
        included=included,
        base=lists.base,
    )
    mask_var = arguments.get("mask_var")
    resolved = {
        "background": legend.background,
        "target": legend.target,
        "include": names.index[included].tolist(),
        "exclude": names.index[lists.excluded].tolist(),
        "base": None if arguments.get("base") is None else names.index[lists.base].tolist(),
        "orderable": None if lists.vendor_symbols is None else request.has_probe,
        "mask_var": mask_var if mask_var is None or isinstance(mask_var, str) else mask,
    }
    settings = {name: value for name, value in asdict(options).items() if name != "config"}
    return request, lists, arguments | resolved | settings


def stored_request(
    adata: AnnData, key: str, cell_type_key: str | None = None, **changes: Any
) -> tuple[Request, GeneNames, np.ndarray]:
    """Rebuild the request behind a stored panel, with `changes` to its options. Also return the panel's columns."""
    result = read_result(adata, key)
    parameters, table = result["params"], result["panel"]
    rank, score = (column(adata.var, f"{key}_{name}", "key", "var").to_numpy(float) for name in ("rank", "score"))
    panel = np.argsort(rank, kind="stable")[: np.isfinite(rank).sum()]
    # Choosing again among fewer genes would flatter the panel.
    backups = np.setdiff1d(np.asarray(table["backup_1"], str), "")
    if np.isfinite(score).sum() < result["n_eligible"] or not np.isin(backups, adata.var_names).all():
        raise ValueError(
            "adata has lost some of the genes that this panel was chosen from, so it cannot be compared with other "
            "choices. Use the full object, or run cfs.tl.select_genes again."
        )
    training = Training(**_fields_of(Training, parameters["training"]))
    options = Options(**_fields_of(Options, parameters | {"training": training, "config": get_config()} | changes))
    # The scores record which genes were eligible, and unlike the stored lists they follow a subset or a renaming.
    arguments = dict(parameters) | dict.fromkeys(["include", "exclude", "orderable"]) | {"mask_var": np.isfinite(score)}
    arguments["cell_type_key"] = cell_type_key or parameters.get("cell_type_key")
    # A subset of the cells may have lost some of a group's labels. Losing all of them is left to be refused.
    named = named_labels(parameters["background"], parameters["target"])
    present = set(map(str, obs_labels(adata.obs, parameters["background_key"], "background_key", named).names))
    for side in ("background", "target"):
        arguments[side] = [label for label in parameters[side] if label in present] or parameters[side]
    request, lists, _ = build_request(adata, options, arguments)
    included, choosable = panel[np.asarray(table["role"] == "included")], np.isfinite(score) & request.source.signal
    return replace(request, included=included, choosable=choosable, drop_housekeeping=False), lists.names, panel


def get_baseline_genes(request: Request, panel: np.ndarray) -> np.ndarray:
    """Mark the genes that a baseline may use. They include `panel`, so that there are always enough."""
    eligible = request.choosable.copy()
    eligible[panel] = True
    return eligible


def _split_in_halves(cell_count: int, seed: int) -> Labels:
    """Return two random groups, with which a reference without a contrast is sampled and preprocessed."""
    if cell_count < 2 * MIN_CELL_COUNT:
        raise ValueError(f"adata has {cell_count} cells, and a model needs at least {2 * MIN_CELL_COUNT}.")
    return Labels.of(np.random.default_rng(seed).permutation(cell_count) % 2 == 0, "a random split")


def _fields_of(cls: type, stored: dict[str, Any]) -> dict[str, Any]:
    values = {field.name: stored.get(field.name) for field in fields(cls)}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _log_marks(adata: AnnData, layer: str | None) -> dict[str, Any]:
    """Read what scanpy's log1p recorded. It does not say of which matrix, so for a layer it is only a hint."""
    entry = adata.uns.get("log1p")
    base = entry.get("base") if isinstance(entry, Mapping) else None
    return {"marked_logged": layer is None and "log1p" in adata.uns, "log_base": None if base is None else float(base)}


def get_matrix(adata: AnnData, layer: str | None) -> Any:
    """Return ``X`` or the `layer`, wherever it is stored."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"adata must be an AnnData, not a {type(adata).__name__}. For arrays, use ContrastiveSelector.")
    if adata.is_view and adata.isbacked:
        raise ValueError(
            "This is a view of a backed file, which cannot be streamed. Pass the whole object and choose cells with "
            "target= and background= and genes with mask_var=, or load the view with adata.to_memory()."
        )
    layers = [name for name in adata.layers if name is not None]
    if layer is not None and layer not in layers:
        raise KeyError(f"layer={layer!r} is not in adata.layers.{nearest(layer, layers)} Layers: {listing(layers)}.")
    if adata.isbacked and not adata.file.is_open:
        adata.file.open()  # as anndata does on reading X
    if layer is None and (("X" not in adata.file) if adata.isbacked else adata.X is None):
        raise ValueError(f"adata.X is empty. Name the counts with layer=. Layers: {listing(layers)}.")
    if not adata.n_vars:
        raise ValueError("adata has no genes.")
    return adata.X if layer is None else adata.layers[layer]
