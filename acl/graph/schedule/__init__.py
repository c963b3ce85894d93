"""From IR to steps of (operator, options, views), for any device: layouts, fusion of elementwise chains, the arena."""

from __future__ import annotations

from collections.abc import Sequence

from acl._kernels.scheduler.symbols import in_order
from acl.graph.ir.symbols import Symbol
from acl.graph.schedule.emitter import Emitter
from acl.graph.schedule.rules import RULES
from acl.graph.schedule.steps import Schedule
from acl.graph.schedule.views import View


def schedule(inputs: Sequence[Symbol], outputs: Sequence[Symbol], shared: Sequence[bool] = ()) -> Schedule:
    """Slot 0 is the arena. The inputs follow, then the outputs. A `shared` output may stay in its cache."""
    order = in_order(outputs)
    emitter = Emitter(RULES, order, outputs)
    growths = emitter.take_inputs(inputs)
    emitter.lower(order)
    grown = {growth.whole: index for index, growth in enumerate(growths)}
    results: list[View | int] = []
    slot = 1 + len(inputs)
    for index, symbol in enumerate(outputs):
        if symbol in grown and shared[index]:
            results.append(grown[symbol])
        else:
            results.append(emitter.deliver(symbol, slot))
            slot += 1
    return emitter.finish()._replace(results=results, growths=growths)
