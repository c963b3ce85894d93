"""How a refusal is reported: raised by `configure` and the one-shot calls, returned by `validate`."""

from __future__ import annotations

from dataclasses import dataclass


class Error(ValueError):
    """A bad argument. Nothing has been written when it is raised."""

    __module__ = "acl"


@dataclass(frozen=True)
class Status:
    """The answer of `validate`: true if `configure` would accept the arguments, else why not."""

    error_description: str = ""

    def __bool__(self) -> bool:
        return not self.error_description

    def throw_if_error(self) -> None:
        """Raise the `Error` that `configure` would."""
        if not self:
            raise Error(self.error_description)
