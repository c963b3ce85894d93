"""Turn any elementwise function from one 8-bit tensor to another into a table."""

from __future__ import annotations

import numpy as np

from acl.graph.ir.primitives import Dequantize, Lookup, Quantize
from acl.graph.ir.symbols import Elementwise, Symbol

_MOST_STEPS = 32


def is_byte(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def _all_codes(dtype: np.dtype) -> np.ndarray:
    return np.arange(256, dtype=np.uint8) if dtype.kind == "u" else np.arange(-128, 128, dtype=np.int8)


def _tabulate(symbol: Symbol, tables: dict[Symbol, np.ndarray], roots: set[Symbol], depth: int = 0) -> bool:
    """Find the symbol's value for each code of `roots`, if it is an elementwise function of one 8-bit tensor."""
    if symbol in tables:
        return True
    if symbol.is_static:
        if symbol.size == 1:
            tables[symbol] = symbol.value().reshape(())
        return symbol.size == 1
    if is_byte(symbol.dtype) and not isinstance(symbol, Lookup) and depth:
        roots.add(symbol)
        tables[symbol] = _all_codes(symbol.dtype)
        return len(roots) == 1
    if not isinstance(symbol, Elementwise) or not symbol.has_formula or depth + len(tables) > _MOST_STEPS:
        return False
    if isinstance(symbol, Quantize | Dequantize) and symbol.scaling.is_per_channel:
        return False
    if not all(_tabulate(source, tables, roots, depth + 1) for source in symbol.inputs):
        return False
    tables[symbol] = symbol.evaluate(*(tables[source] for source in symbol.inputs))
    return True


def by_table(quantized: Symbol) -> Symbol | None:
    tables: dict[Symbol, np.ndarray] = {}
    roots: set[Symbol] = set()
    if not _tabulate(quantized, tables, roots) or not roots:
        return None
    (codes,), table = roots, tables[quantized]
    if codes.dtype != table.dtype or (table != tables[codes]).any():
        codes = Lookup(codes.shape, table.dtype, codes, table.tobytes())
    return codes.reshape(quantized.shape)
