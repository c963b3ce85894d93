"""The names of classes, from a file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import acl

_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+|$)(.*)")
_MOST_CLASSES = 1 << 20


class Labels:
    """A name a line, perhaps after its number; or in JSON a list, an object by number, or one under `id2label`."""

    def __init__(self, path: Path) -> None:
        self.path, data = path, path.read_bytes()
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError:
            raise acl.Error(f"{path} isn't Unicode text; save it as UTF-8") from None
        self._lines: dict[int, str] = {}
        if path.suffix.lower() == ".json":
            self.names = list(map(_tidied, _names_in_json(path, text)))
        else:
            lines = enumerate(re.split(r"\r*\n|\r", text.rstrip("\x1a")), 1)
            self._lines = {at: name for at, line in lines if (name := _tidied(line))}
            self.names = list(self._lines.values())

    def of(self, count: int | None) -> list[str | None]:
        """A name for each of `count` classes, if that is known, with None for those that a numbered file leaves out."""
        numbered = {at: match for at, line in self._lines.items() if (match := _NUMBERED.fullmatch(line))}
        if 2 * sum(bool(match[2]) for match in numbered.values()) > len(self.names):
            count = count or min(max(int(match[1]) for match in numbered.values()) + 1, _MOST_CLASSES)
            # Names such as "30 km/h" start with numbers too, but those don't count from the start.
            first = min(int(match[1]) for match in numbered.values())
            if len(self.names) != count or first == 0 or (first == 1 and len(numbered) == count):
                return self._by_number(numbered, count)
        if len(self.names) - 1 == count and self.names[0].lower().strip("_") in ("background", "???"):
            return list(self.names[1:])
        if count not in (None, len(self.names)):
            raise acl.Error(f"{self.path} has {len(self.names)} names, but the model scores {count} classes")
        return list(self.names)

    def _by_number(self, numbered: dict[int, re.Match[str]], count: int) -> list[str | None]:
        names: dict[int, str] = {}
        for at, line in self._lines.items():
            if at not in numbered:
                fault = "has no number, though other lines have"
            elif (number := int(numbered[at][1])) >= count:
                fault = f"is past the model's classes, which go from 0 to {count - 1}"
            elif number in names:
                fault = "repeats a number"
            else:
                names[number] = numbered[at][2]
                continue
            fix = "correct it, or if the numbers are part of the names, give those as a JSON list"
            raise acl.Error(f"{self.path}, line {at}: {line[:40]!r} {fault}; {fix}")
        return [names.get(number) or None for number in range(count)]


def _tidied(name: str) -> str:
    return " ".join(name.replace("\0", " ").replace("\ufeff", "").split())


def _names_in_json(path: Path, text: str) -> Iterator[str]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise acl.Error(f"{path} isn't JSON: {error}") from None
    names = names.get("id2label", names) if isinstance(names, dict) else names
    if not isinstance(names, (list, dict)):
        raise acl.Error(f"{path} must hold a list of names, or an object with one for each number from 0")
    for index in range(len(names)):
        name = names.get(str(index)) if isinstance(names, dict) else names[index]
        words: list[Any] = name if isinstance(name, list) else [name]
        if not all(isinstance(word, str) for word in words):
            raise acl.Error(f"{path} must have a name for each number from 0, but has none for {index}")
        yield " ".join(words)
