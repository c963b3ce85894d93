"""The `acl` command. Each subcommand is a module with a `main(options)`, imported only when it is used."""

from __future__ import annotations

import contextlib
import importlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

import acl
from acl.cli.options import parse
from acl.cli.printing import complain, explain, prepare_streams, stop_printing

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 after a failure, or 130 after Ctrl-C. Wrong options exit with 2."""
    prepare_streams()
    options = parse(arguments)
    try:
        if options.threads is not None:
            acl.set_num_threads(options.threads)
        with _unwinding_when_stopped():
            status = importlib.import_module(f"acl.cli.{options.command}").main(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        stop_printing()
    except ModuleNotFoundError as error:
        complain(f"this needs the module {error.name}; install it with: pip install 'acl-compute[cli]'")
    except (acl.Error, OSError, MemoryError) as error:
        complain(explain(error))
    except KeyboardInterrupt:
        return 130
    return 1


@contextlib.contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """So that `kill` and a closed terminal leave no partial file."""
    can_handle = threading.current_thread() is threading.main_thread()
    caught = [each for each in (signal.SIGTERM, signal.SIGHUP) if can_handle and not signal.getsignal(each)]
    for each in caught:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
