"""A kernel's body while it is being written: nested blocks, and the names that are visible in each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from acl.ckw._text import identifier
from acl.core.errors import Error


@dataclass(eq=False)
class Block:
    header: str = ""
    parent: Block | None = None
    items: list[str | Block] = field(default_factory=list)

    def lines(self, depth: int) -> Iterator[str]:
        indent = "    " * depth
        for item in self.items:
            if isinstance(item, str):
                yield indent + item
            else:
                yield from (indent + line for line in f"{item.header} {{".split("\n"))
                yield from item.lines(depth + 1)
                yield indent + "}"


@dataclass(eq=False)
class Variable:
    """What a tile and its views share."""

    name: str
    block: Block
    is_writable: bool = True


@dataclass
class _Chain:
    """An `if` that an `else` may still follow."""

    block: Block  # where the `else` would go
    start: int  # the current block's length when the last branch closed
    temporaries: list[Variable] = field(default_factory=list)  # declared since then


class Code:
    def __init__(self) -> None:
        self.root = self.block = Block()
        self.id_space = 0
        self._last_id_space = 0
        self._temporary_count = 0
        self._identifiers: set[str] = set()
        self._chain: _Chain | None = None

    def new_id_space(self) -> int:
        self._last_id_space += 1
        self.id_space = self._last_id_space
        return self.id_space

    def claim(self, name: object, suffixes: Iterable[str], what: str) -> str:
        """The full name for `name`. Its forms with `suffixes` are taken too, so that no two things spell the same."""
        full_name = f"G{self.id_space}__{identifier(name, f'{what}: name')}"
        wanted = {full_name, *(full_name + suffix for suffix in suffixes)}
        if taken := wanted & self._identifiers:
            raise Error(f"{what}: name is {name!r}, but {min(taken)} is already declared in this id space")
        self._identifiers |= wanted
        return full_name

    def new_temporary(self) -> Variable:
        variable = Variable(f"T{self._temporary_count}", self.block)
        self._temporary_count += 1
        if self._chain:
            self._chain.temporaries.append(variable)
        return variable

    def check_visible(self, variable: Variable, what: str) -> None:
        block: Block | None = self.block
        while block is not None and block is not variable.block:
            block = block.parent
        if block is None:
            raise Error(f"{what} is {variable.name}, which was declared in a block that has ended")

    def write(self, *statements: str) -> None:
        self._chain = None
        self.block.items.extend(statements)

    def write_pure(self, *statements: str) -> None:
        """Write statements without effects. They may stand before an `else if`, whose condition they work out."""
        self.block.items.extend(statements)

    @contextmanager
    def nested(self, header: str, parent: Block | None = None) -> Iterator[None]:
        outer, id_space = self.block, self.id_space
        parent = parent or outer
        self.block = Block(header, parent)
        parent.items.append(self.block)
        self._chain = None
        self.new_id_space()
        try:
            yield
        finally:
            self.block, self.id_space, self._chain = outer, id_space, None

    @contextmanager
    def branch(self, header: str, parent: Block | None = None) -> Iterator[None]:
        with self.nested(header, parent):
            yield
        self._chain = _Chain(parent or self.block, len(self.block.items))

    def open_chain(self, what: str) -> _Chain:
        if self._chain is None:
            raise Error(f"{what} must directly follow the block of an op_if or an op_else_if")
        return self._chain

    @contextmanager
    def else_branch(self, condition: str | None) -> Iterator[None]:
        chain = self.open_chain("op_else")
        between = self.block.items[chain.start :]
        del self.block.items[chain.start :]
        if condition is None:
            with self.nested("else", chain.block):
                self._adopt(self.block, between, chain)
                yield
        elif not between:
            with self.branch(f"else if ({condition})", chain.block):
                yield
        else:
            # As with Python's `elif`, the condition is worked out only if the branches before it weren't taken.
            otherwise = Block("else", chain.block)
            chain.block.items.append(otherwise)
            self._adopt(otherwise, between, chain)
            with self.branch(f"if ({condition})", otherwise):
                yield

    @staticmethod
    def _adopt(block: Block, items: list[str | Block], chain: _Chain) -> None:
        block.items.extend(items)
        for variable in chain.temporaries:
            variable.block = block
