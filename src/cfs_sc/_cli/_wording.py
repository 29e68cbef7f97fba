"""The command's names for the library's arguments, and its errors in one line."""

from argparse import Namespace

SETTINGS = {
    ("drop_technical", False): "--keep-technical",
    ("normalize", False): "--normalize no",
    ("normalize", True): "--normalize yes",
    ("sample_key", False): "--no-samples",
}
RENAMED = {"rng": "seed"}


def option(args: Namespace, name: str, *value: object) -> str:
    """Write ``n_genes=5`` as ``--n-genes 5``. A name that is none of the command's `args` stays as it is."""
    if value and isinstance(value[0], bool) and (name, value[0]) in SETTINGS:
        return SETTINGS[name, value[0]]
    name = RENAMED.get(name, name)
    flag = "--" + name.replace("_", "-") if name in args else name
    return flag if not value or value[0] is ... else f"{flag} {value[0]!r}"


def describe(error: Exception) -> str:
    """Say what went wrong."""
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --max-cells."
    if isinstance(error, KeyError | ValueError | TypeError | OSError):
        # str() would put a KeyError's text in quotes.
        return str(error.args[0] if len(error.args) == 1 else error)
    return f"{type(error).__name__}: {error} (--traceback shows where.)"
