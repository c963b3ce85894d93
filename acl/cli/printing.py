"""Text for the terminal. Names come from users' files, so none is printed with its control characters."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def stop_printing() -> None:
    """Once the reader of a pipe has gone. Python flushes again as it exits, so this drops what is buffered too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable(text: object) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    return " ".join(str(error).split()) or type(error).__name__


def complain(message: str) -> None:
    with contextlib.suppress(OSError):  # With nowhere to say it, the status still tells.
        print(printable(f"acl: {message}"), file=sys.stderr)


def print_table(rows: Iterable[Sequence[object]], right_aligned: Collection[int] = (), indent: str = "") -> None:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = ((cell.rjust if at in right_aligned else cell.ljust)(widths[at]) for at, cell in enumerate(row))
        print(indent + "  ".join(padded).rstrip())


def print_json(report: Any) -> None:
    print(json.dumps(report, allow_nan=False))
