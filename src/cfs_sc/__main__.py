"""Run the command as ``python -m cfs_sc``."""

from ._cli import run_as_program

if __name__ == "__main__":
    raise SystemExit(run_as_program())
