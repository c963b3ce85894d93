"""The `acl` command. Each subcommand is a module with a `main(options)`, imported only when it is used."""

from __future__ import annotations

import importlib
import io
import os
import sys
from collections.abc import Sequence

import acl
from acl.cli.options import parse
from acl.cli.printing import complain, explain

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 after a failure, or 130 after Ctrl-C. Wrong options exit with 2."""
    options = parse(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.threads is not None:
            acl.set_num_threads(options.threads)
        status = importlib.import_module(f"acl.cli.{options.command}").main(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
    except ModuleNotFoundError as error:
        complain(f"this needs the module {error.name}; install it with: pip install 'acl-compute[cli]'")
    except (acl.Error, OSError, MemoryError) as error:
        complain(explain(error))
    except KeyboardInterrupt:
        return 130
    return 1
