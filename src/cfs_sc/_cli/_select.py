"""`cfs-sc select`: from a file of cells to a panel and its report."""

import logging
import warnings
from argparse import Namespace
from dataclasses import fields
from inspect import signature
from typing import Any

import cfs_sc as cfs

from .._settings import Training, check_integer
from .._wording import use_argument_formatter
from ._output import check_output, staged
from ._parser import NORMALIZE
from ._stderr import logging_at

WRITERS = {
    "panel.csv": "write_panel",
    "effects.csv": "write_effects",
    "report.html": "write_report",
    "xenium.csv": "write_xenium",
    "xenium_reference.zip": "write_xenium_reference",
}
ON_REQUEST = {"xenium.csv": "xenium", "xenium_reference.zip": "xenium_reference"}
GENE_LISTS = ("base", "orderable", "include", "exclude")


def run(args: Namespace) -> None:
    """Check what can be checked at once, then select and write."""
    files = [name for name in WRITERS if name not in ON_REQUEST or getattr(args, ON_REQUEST[name])]
    check_output(args.output, files, overwrite=args.overwrite)
    training = _training(args)
    if args.stability is not None:
        check_integer("stability", args.stability, 2)

    # Imported late, so that the mistakes above are reported without a wait.
    from .._data.cells import cache_samples
    from ._input import open_input
    from ._summary import panel_text

    lists = {option: _gene_list(args, option) for option in GENE_LISTS}
    level = logging.INFO if args.verbose else logging.ERROR if args.quiet else logging.WARNING
    opened = open_input(args.input, layer=args.layer, raw=args.raw, modality=args.modality)
    with logging_at(level), opened as adata, cache_samples():
        same_name = {name: getattr(args, name) for name in signature(cfs.tl.select_genes).parameters if name in args}
        translated = {"normalize": NORMALIZE[args.normalize], "drop_technical": not args.keep_technical}
        options: dict[str, Any] = same_name | translated | lists
        cfs.tl.select_genes(adata, **options, training=training, rng=args.seed)
        if args.stability is not None:
            cfs.tl.stability(adata, n_rounds=args.stability, device=args.device, rng=args.seed)
        extra = {"report.html": _forecast(args, adata)}
        with staged(args.output) as scratch:
            for name in files:
                getattr(cfs.io, WRITERS[name])(adata, scratch / name, **extra.get(name, {}))
            # Another run may have written here in the meantime.
            check_output(args.output, files, overwrite=args.overwrite)

    for name, option in ON_REQUEST.items():
        if name not in files and (stale := args.output / name).exists():
            fix = f"Pass --{option.replace('_', '-')} to write it for this panel."
            warnings.warn(f"{str(stale)!r} is from an earlier run. {fix}", stacklevel=1)
    if not args.quiet:
        print(panel_text(cfs.get.panel(adata)))
        print("\nWrote " + ", ".join(str(args.output / name) for name in files))


def _forecast(args: Namespace, adata: Any) -> dict[str, Any]:
    """Return the report's further arguments. A study that allows no forecast still gets its panel."""
    try:
        return {"evaluation": cfs.tl.evaluate(adata, device=args.device, rng=args.seed)} if args.evaluate else {}
    except ValueError as error:
        warnings.warn(f"The report has no forecast. {error}", stacklevel=1)
        return {}


def _training(args: Namespace) -> Training:
    changes = {field.name: value for field in fields(Training) if (value := getattr(args, field.name)) is not None}
    return Training.paper(**changes) if args.paper_recipe else Training.for_method(args.method, **changes)


def _gene_list(args: Namespace, option: str) -> Any:
    """Join the files of one option."""
    import pandas as pd

    paths, column = getattr(args, option) or [], getattr(args, f"{option}_column")
    try:
        # Each list has its own option for the reader's one argument.
        with use_argument_formatter(lambda name, *_: f"--{option}-{name}"):
            tables = [cfs.io.read_genes(path, column=column) for path in paths]
    except FileNotFoundError as error:
        raise ValueError(f"--{option} {error.filename!r}: no such file. The option takes a file of genes.") from None
    except ValueError as error:
        raise ValueError(f"--{option} {error}") from None
    return pd.concat(tables, ignore_index=True) if tables else None
