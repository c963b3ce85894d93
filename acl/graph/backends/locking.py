"""The lock under which models are traced and their weights packed. Binding and running never take it."""

import _thread
import contextlib
from collections.abc import Iterator

from acl.core.startup import setting_up

_lock = _thread.RLock()


@contextlib.contextmanager
def planning() -> Iterator[None]:
    with setting_up(), _lock:
        yield
