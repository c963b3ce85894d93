"""How a refusal is reported: raised by `configure` and the one-shot calls, returned by `validate`."""

from __future__ import annotations

import contextlib

from acl.core.types import Record


class Error(ValueError):
    """A bad argument. Nothing has been written when it is raised."""

    __module__ = "acl"
    _reason: str | None = None  # The message without the name in front.


def named(name: str, error: Error) -> Error:
    """The error under the name of what the user called, in place of the name of anything that was called in turn."""
    reason = error._reason or str(error)
    renamed = type(error)(f"{name}: {reason}")
    renamed._reason = reason
    return renamed


class errors_named(contextlib.ContextDecorator):
    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            raise named(self._name, error) from None


class Status(Record):
    """The answer of `validate`: true if `configure` would accept the arguments, else why not."""

    error_description: str

    def __init__(self, error_description: str = "") -> None:
        self._set(error_description=error_description)

    def __bool__(self) -> bool:
        return not self.error_description

    def throw_if_error(self) -> None:
        """Raise the `Error` that `configure` would."""
        if not self:
            raise Error(self.error_description)
