"""The stretches in which acl imports, loads and plans. They are most of a cold start, and no moment to fork."""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator

_SWITCH_MICROSECONDS = 200

_busy: set[int] = set()  # The threads that are setting up.
_gate = _thread.RLock()  # `threading` takes a millisecond to import.


@contextlib.contextmanager
def setting_up() -> Iterator[None]:
    """Within it the cyclic collector rests, which would walk the many new objects for a tenth of the time.

    A fork waits for it, or the child would inherit a held import lock, half a plan, or a collector that stays off.
    """
    thread, was_enabled = _thread.get_ident(), gc.isenabled()
    if thread in _busy:
        yield
        return
    modules = len(sys.modules)
    try:
        with _gate:
            _busy.add(thread)
        gc.disable()
        with _sharing_the_gil():
            yield
    finally:
        if was_enabled:
            if len(sys.modules) > modules:
                _age_all_objects()
            gc.enable()
        _busy.discard(thread)


@contextlib.contextmanager
def _sharing_the_gil() -> Iterator[None]:
    """By default a thread that comes back from a kernel waits 5 ms for one that runs Python, every time."""
    usual = round(sys.getswitchinterval() * 1e6)
    try:
        if usual > _SWITCH_MICROSECONDS:
            _set_switch_interval(_SWITCH_MICROSECONDS)
        yield
    finally:
        if usual > _SWITCH_MICROSECONDS == round(sys.getswitchinterval() * 1e6):  # Unless the program has set its own.
            _set_switch_interval(usual)


def _set_switch_interval(microseconds: int) -> None:
    sys.setswitchinterval((microseconds + 0.5) * 1e-6)  # It is rounded down.


def is_setting_up() -> bool:
    return _thread.get_ident() in _busy


def _age_all_objects() -> None:
    """What was just imported will last, so the young collections that are now due would walk it for nothing."""
    if not gc.get_freeze_count():  # Otherwise the program has frozen objects of its own, which must stay so.
        gc.freeze()
        gc.unfreeze()  # Into the oldest generation.


def _wait_for_other_threads() -> None:
    _gate.acquire()
    while _busy - {_thread.get_ident()}:
        time.sleep(0.001)


os.register_at_fork(before=_wait_for_other_threads, after_in_parent=_gate.release, after_in_child=_gate.release)
