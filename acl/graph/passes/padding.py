"""Fold explicit zero padding into the convolution or average that reads it."""

from __future__ import annotations

from acl.graph.symbols import Symbol


def _fold(symbol: Symbol) -> Symbol | None:
    padded, window = symbol.inputs[0], symbol.options["sliding"]
    # A signal was reshaped to one row after it was padded, and an NHWC image transposed.
    view = padded if padded.op in ("reshape", "transpose") else None
    padded = view.inputs[0] if view else padded
    if padded.op != "pad" or padded.inputs[1].scalar() != 0:
        return None
    x, padding = padded.inputs[0], padded.options["padding"]
    if view and view.op == "transpose":
        x, padding = x.transpose(view.options["axes"]), [padding[axis] for axis in view.options["axes"]]
    elif view:
        if padded.ndim != 3 or view.shape != (*padded.shape[:2], 1, padded.shape[2]):
            return None
        x, padding = x.reshape((*x.shape[:2], 1, x.shape[2])), (*padding[:2], (0, 0), padding[2])
    total = tuple((a + c, b + d) for (a, b), (c, d) in zip(window.padding, padding[2:], strict=True))
    if any(map(any, padding[:2])) or any(max(pair) >= size for pair, size in zip(total, window.extent, strict=True)):
        return None
    return symbol.with_inputs([x, *symbol.inputs[1:]], sliding=window._replace(padding=total))


def _fold_into_average(symbol: Symbol) -> Symbol | None:
    options = symbol.options
    miscounts = options["ceil_mode"] or (options["exclude_padding"] and any(map(any, options["sliding"].padding)))
    folded = None if options["how"] != "avg" or miscounts else _fold(symbol)
    return folded and folded.with_inputs(folded.inputs, exclude_padding=False)


RULES = {"conv": _fold, "pool": _fold_into_average}
