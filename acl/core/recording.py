"""The instructions that a trace writes down, over numbered registers, and their way into a `Template`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl._kernels.scheduler.tape import Call, Pattern, Template

# Its operation, the registers that it writes and reads, and its call if it is one.
_Instruction = tuple[str, tuple[int, ...], tuple[int, ...], Call | None]


class Recording:
    """Each register is written once, and the same operation on the same registers is recorded once."""

    def __init__(self) -> None:
        self.hints: list[object] = []
        self.inputs: list[int] = []
        self._instructions: list[_Instruction] = []
        self._recorded: dict[object, int] = {}

    def register(self, hint: object) -> int:
        self.hints.append(hint)
        return len(self.hints) - 1

    def constant(self, value: float) -> int:
        key = value if type(value) is int else repr(value)  # It tells 1 from 1.0, and 0.0 from -0.0.
        if key not in self._recorded:
            self._recorded[key] = self.register(value)
        return self._recorded[key]

    def operation(self, name: str, sources: tuple[int, ...], hint: float) -> int:
        """The register of the result. `tape.pyx` lists the names."""
        key = name, sources
        if key not in self._recorded:
            self._recorded[key] = target = len(self.hints)
            self.hints.append(hint)
            self._instructions.append((name, (target,), sources, None))
        return self._recorded[key]

    def guard(self, register: int, value: float) -> None:
        self.operation("guard", (register, self.constant(value)), 0)

    def call(self, call: Call, targets: Sequence[int], sources: Sequence[int], is_guard: bool) -> None:
        """A call is a guard if part of its result must stay as it is."""
        self._instructions.append(("guard" if is_guard else "call", tuple(targets), tuple(sources), call))

    def template(self, result: Pattern, needed: Sequence[int]) -> Template:
        """Guards come first, with only what they need, so that a binding that fails costs little."""
        guards = self._needed_by("guard", [])
        rest = self._needed_by("call", needed) - guards  # A call may be a check, so it stays even if unused.
        calls: list[Call] = []
        encoded: list[Any] = []
        for index in [*sorted(guards), *sorted(rest)]:
            name, targets, sources, call = self._instructions[index]
            if call is None:
                encoded.append((name, *targets, *sources, 0, 0)[:5])
            else:
                encoded.append(("call", 0, len(calls), 0, 0))
                calls.append(call)
        return Template(self.hints, self.inputs, encoded, calls, result)

    def _needed_by(self, operation: str, registers: Sequence[int]) -> set[int]:
        """The places of the instructions of that kind, and of all that they and those registers depend on."""
        live, places = set(registers), set()
        for place in reversed(range(len(self._instructions))):
            name, targets, sources, _ = self._instructions[place]
            if name == operation or not live.isdisjoint(targets):
                places.add(place)
                live.update(sources)
        return places
