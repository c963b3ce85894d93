"""The instructions that a trace writes down, over numbered registers, and their way into a `Template`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from acl._kernels.scheduler.tape import Call, Pattern, Template


class _Instruction(NamedTuple):
    operation: str
    targets: tuple[int, ...]
    sources: tuple[int, ...]
    call: Call | None = None


class Recording:
    """Each register is written once, and the same operation on the same registers is recorded once."""

    def __init__(self) -> None:
        self.hints: list[object] = []
        self.inputs: list[int] = []
        self._instructions: list[_Instruction] = []
        self._recorded: dict[tuple[object, ...], int] = {}

    def register(self, hint: object) -> int:
        self.hints.append(hint)
        return len(self.hints) - 1

    def constant(self, value: float) -> int:
        key = (repr(value),)  # It tells 1 from 1.0, and 0.0 from -0.0.
        if key not in self._recorded:
            self._recorded[key] = self.register(value)
        return self._recorded[key]

    def operation(self, name: str, sources: tuple[int, ...], hint: float) -> int:
        """The register of the result. `tape.pyx` lists the names."""
        key = (name, *sources)
        if key not in self._recorded:
            self._recorded[key] = target = self.register(hint)
            self._instructions.append(_Instruction(name, (target,), sources))
        return self._recorded[key]

    def guard(self, register: int, value: float) -> None:
        self.operation("guard", (register, self.constant(value)), 0)

    def call(self, call: Call, targets: Sequence[int], sources: Sequence[int], is_guard: bool) -> None:
        """A call is a guard if part of its result must stay as it is."""
        self._instructions.append(_Instruction("guard" if is_guard else "call", tuple(targets), tuple(sources), call))

    def template(self, result: Pattern, needed: Sequence[int]) -> Template:
        """Guards come first, with only what they need, so that a binding that fails costs little."""
        guards = self._needed_by({"guard"}, [])
        rest = self._needed_by({"call"}, needed) - guards  # A call may be a check, so it stays even if unused.
        calls, encoded = [], []
        for index in [*sorted(guards), *sorted(rest)]:
            name, targets, sources, call = self._instructions[index]
            if call is None:
                a, b, c, *_ = (*sources, 0, 0)
                encoded.append((name, targets[0], a, b, c))
            else:
                encoded.append(("call", 0, len(calls), 0, 0))
                calls.append(call)
        return Template(self.hints, self.inputs, encoded, calls, result)

    def _needed_by(self, operations: set[str], registers: Sequence[int]) -> set[int]:
        """The places of the instructions of those kinds, and of all that they and those registers depend on."""
        live, places = set(registers), set()
        for place in reversed(range(len(self._instructions))):
            instruction = self._instructions[place]
            if instruction.operation in operations or not live.isdisjoint(instruction.targets):
                places.add(place)
                live.update(instruction.sources)
        return places
