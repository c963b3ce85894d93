"""The lock under which models are traced and their weights packed. Binding and running never take it."""

import _thread
import contextlib
from collections.abc import Iterator

from acl.core.startup import is_setting_up, setting_up

_lock = _thread.RLock()


def planning() -> contextlib.AbstractContextManager[object]:
    return _lock if is_setting_up() else _setting_up_to_plan()


@contextlib.contextmanager
def _setting_up_to_plan() -> Iterator[None]:
    with setting_up(), _lock:
        yield
