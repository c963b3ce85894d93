"""Writes docs/reference.md from the docstrings of the public names."""

from __future__ import annotations

import enum
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import acl
from acl.functions._function import Function

_OPENING = """# Reference

`python -m tools.reference` writes this page from the docstrings. [Concepts](concepts.md) explains what the calls share:
tensors, `out=`, `quantization=`, layouts and errors. `acl.graph`, `acl.cl` and `acl.ckw` have pages of their own."""
_SECTIONS = {"acl.core": "Types", "acl.runtime": "Runtime", "acl.graph": "Runtime", "acl.operators": "Options"}


class _Source(str):
    """Prints without quotes."""

    __repr__ = str.__str__


def _signature(function: Callable[..., Any]) -> str:
    parameters = []
    for each in inspect.signature(function).parameters.values():
        default = _Source(f"{each.default.name.lower()!r}") if isinstance(each.default, enum.Enum) else each.default
        if each.name != "self":
            parameters.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(parameters)).replace("'", '"')


def _entry(name: str, value: Any) -> str:
    """A heading, the way to call it, and its description."""
    paragraphs = [inspect.cleandoc(value.__doc__)]
    if inspect.isfunction(value):
        usage = f"`{name}{_signature(value)}`"
    elif issubclass(value, enum.Enum):
        usage = ", ".join(f"`{member}`" for member in value.__members__)
    elif issubclass(value, Function):
        usage = f"`configure{_signature(value.configure)}`"
        paragraphs.append(inspect.cleandoc(value.configure.__doc__ or ""))
    else:
        usage = f"`{name}{_signature(value.__init__)}`" if inspect.isfunction(value.__init__) else ""
        paragraphs.append("\n".join(_members(value)))
    return "\n\n".join(filter(None, [f"### {name}", usage, *paragraphs]))


def _members(cls: type) -> list[str]:
    lines = []
    for name, member in vars(cls).items():
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            usage = _signature(member) if inspect.isfunction(member) else ""
            lines.append(f"- `.{name}{usage}` {' '.join((member.__doc__ or '').split())}".rstrip())
    return lines


def _section(module: str) -> str:
    if module.startswith("acl.functions"):
        return sys.modules[module].__doc__.splitlines()[0].rstrip(".")
    return _SECTIONS.get(".".join(module.split(".")[:2]), "Types")


def page() -> str:
    sections = defaultdict(list)
    for name in sorted(acl.__all__, key=lambda name: (getattr(acl, name).__module__, name[0].isupper(), name)):
        value = getattr(acl, name)
        sections[_section(value.__module__)].append(_entry(name, value))
    blocks = [block for title, entries in sections.items() for block in (f"## {title}", *entries)]
    return "\n\n".join([_OPENING, *blocks]) + "\n"


if __name__ == "__main__":
    Path(__file__).parents[1].joinpath("docs/reference.md").write_text(page(), "utf-8")
