"""The command's options. Nothing here may import numpy, scanpy or torch."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import NoReturn, get_args

from .. import __version__
from .._settings import MAX_CELLS, METHODS, Training

NORMALIZE = {"auto": "auto", "yes": True, "no": False}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cfs-sc: error: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    """Describe `cfs-sc` and its commands."""
    parser = _Parser(prog="cfs-sc", description="Choose a gene panel for what target cells have and controls lack.")
    parser.add_argument("--version", action="version", version=f"cfs-sc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="select a panel from a simulated study with a known answer")
    select = commands.add_parser(
        "select",
        help="select a panel from an h5ad file or a zarr store",
        usage="%(prog)s IN --background-key COLUMN [--background VALUE ...] -o FOLDER [options]",
        epilog="example: cfs-sc select study.h5ad --background-key condition --background healthy -n 50 -o out",
        # An abbreviation in someone's pipeline would break when an option is added.
        allow_abbrev=False,
    )
    for add_options in (_add_files, _add_cells, _add_genes, _add_model):
        add_options(select)
    select.add_argument("-v", "--verbose", action="store_true", help="say what is decided and what is left out")
    select.add_argument("-q", "--quiet", action="store_true", help="print no panel, progress bar or log line")
    for command in (demo, select):
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="IN", help="an h5ad or h5mu file, or a zarr folder; it is only read"
    )
    group = parser.add_argument_group("input and output")
    add = group.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="for panel.csv, effects.csv, report.html")
    add("--overwrite", action="store_true", help="replace those files if they exist")
    add("--xenium", action="store_true", help="also write xenium.csv, a gene list for a Xenium custom panel")
    add("--xenium-reference", action="store_true", help="also write xenium_reference.zip, the annotated cells")
    add("--evaluate", action="store_true", help="forecast the panel in new patients, for the report")
    add("--stability", type=int, metavar="ROUNDS", help="repeat the selection on resampled donors or cells")
    add("--modality", metavar="NAME", help="the RNA of a MuData file, if it has an unusual name")
    matrix = group.add_mutually_exclusive_group()
    matrix.add_argument("--layer", metavar="NAME", help="read this layer instead of X")
    matrix.add_argument("--raw", action="store_true", help="read raw.X and its genes instead of X")
    add("--normalize", choices=NORMALIZE, default="auto", help="yes: they are counts; no: use the values as they are")


def _add_cells(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cells").add_argument
    add("--background-key", required=True, metavar="COLUMN", help="the obs column that tells controls from the target")
    for side, text in (
        ("--background", "the values that mark controls; omit for a boolean column"),
        ("--target", "the values to explain (default: all others)"),
    ):
        add(side, nargs="+", action="extend", metavar="VALUE", help=text)
    add("--sample-key", metavar="COLUMN", help="donors: follow what recurs across them, and test with them")
    add("--no-samples", dest="sample_key", action="store_const", const=False, help="ignore donors: a subtype panel")
    add("--cell-type-key", metavar="COLUMN", help="cell types: compare the groups within each, and tell them apart")
    for name, text in (
        ("--batch-key", "technical batches that hold both groups; several columns are combined"),
        ("--covariate-keys", "columns to adjust for, such as sex and age"),
    ):
        add(name, nargs="+", action="extend", metavar="COLUMN", help=text)
    add("--max-cells", type=int, default=MAX_CELLS, metavar="N", help="cells to fit on (default: %(default)s)")


def _add_genes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("genes").add_argument
    add("-n", "--n-genes", type=int, default=20, metavar="N", help="the size of the panel (default: %(default)s)")
    add("--n-context", type=int, metavar="N", help="slots for telling cell types apart (default: from the data)")
    for name, text in (
        ("--base", "genes that the assay has already, to be complemented"),
        ("--orderable", "the genes that the vendor has probes for"),
        ("--include", "genes that come first and count toward N"),
        ("--exclude", "genes to avoid"),
    ):
        add(name, type=Path, action="append", metavar="FILE", help=f"{text}: one to a line, or a CSV; may be repeated")
        add(f"{name}-column", metavar="COLUMN", help="the heading or number of that file's gene column, if unclear")
    add("--mask-var", metavar="COLUMN", help="a boolean var column of the genes that may be chosen")
    add("--min-detection", type=float, metavar="SHARE", help="least share of a group's cells that show a gene, 0 to 1")
    add("--max-mean", type=float, metavar="MEAN", help="greatest mean log-normalised expression in either group")
    add("--max-abundance", type=float, metavar="COUNTS", help="greatest counts per 10,000 in any state of either group")
    add("--keep-technical", action="store_true", help="allow technical and housekeeping genes, and unnamed loci")
    add("--gene-symbols", metavar="COLUMN", help="the var column of symbols, if it has an unusual name")


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--method", choices=METHODS, default="salient", help="the default, salient, or one of the paper's")
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add("--seed", type=int, default=0, metavar="N", help="on a CPU, the same seed gives the same panel (default: 0)")
    add = parser.add_argument_group("training", "The fields of cfs.Training. Defaults follow --method.").add_argument
    add("--paper-recipe", action="store_true", help="start from the paper's literal settings, which take minutes")
    for field in fields(Training):
        option, kind = "--" + field.name.replace("_", "-"), (*get_args(field.type), field.type)[0]
        if kind is bool:
            add(option, action=argparse.BooleanOptionalAction)
        else:
            add(option, type=kind, metavar="N" if kind is int else "X")
