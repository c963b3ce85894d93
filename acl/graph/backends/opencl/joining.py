"""Which steps of a schedule go to the device together, so that `acl.cl`'s fusion can give them one kernel.

A schedule's elementwise steps see a tensor's axes as the file has them, and the layer before as they lie in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from acl.cl._fusion import MOST_STEPS
from acl.cl._outlines import mapped
from acl.core.quantization import QuantizationInfo
from acl.graph.ir.shapes import Shape, identities, inverse
from acl.graph.ir.symbols import Symbol
from acl.graph.schedule.copying import Copy
from acl.graph.schedule.steps import Launch, Step
from acl.graph.schedule.views import View
from acl.operators.elementwise import Elementwise


def joined(steps: Sequence[Step], first: int) -> list[Launch]:
    """That step, and the elementwise ones after it that each take the last one's result. All operands are views."""
    head = steps[first]
    assert isinstance(head, Launch)
    head = _with_views(head)
    if _is_elementwise(head):  # Neighbouring work-items then touch neighbouring elements.
        order = head.outputs[0].order
        head = _seen_as(head, order, head.outputs[0].transpose(order)) or head
    chain = [head]
    for step in steps[first + 1 : first + MOST_STEPS]:
        if not isinstance(step, Launch) or not (following := _following(chain, _with_views(step))):
            break
        chain.append(following)
    return chain


def _following(chain: Sequence[Launch], step: Launch) -> Launch | None:
    """The step with the axes of the chain's results, if it reads those only where it is itself."""
    last = chain[-1].outputs[0]
    link = next((x for x in step.inputs if isinstance(x, View) and x.buffer is last.buffer), None)
    if link is None or not _is_elementwise(step) or link.count != last.count or step.outputs[0].count != last.count:
        return None
    aligned = _seen_as(step, link.broadcast_to(step.outputs[0].shape).order, last)
    if aligned is None or any(aligned.outputs[0].buffer is x.buffer for each in chain for x in each.views()):
        return None
    written = {x.buffer for each in chain for x in each.outputs}
    in_registers = {each.outputs[0].key for each in chain}
    reads = [x for x in aligned.inputs if isinstance(x, View) and x.buffer in written]
    return aligned if all(x.key in in_registers for x in reads) else None


def _seen_as(step: Launch, order: Shape, model: View) -> Launch | None:
    """An elementwise step whose axes, taken in that order, are regrouped into those of the `model` in its own."""
    shape, model_order = step.outputs[0].shape, model.order
    wanted = model.transpose(model_order).shape

    def seen(view: Any) -> Any:
        view = view.broadcast_to(shape).transpose(order)
        view = view if identities(view.shape) == identities(wanted) else view.reshape(wanted)
        return view and view.transpose(inverse(model_order))

    views: list[Any] = [x and seen(x) for x in (*step.inputs, *step.outputs)]
    if sum(x is None for x in views) != sum(x is None for x in step.inputs):
        return None
    return step._replace(inputs=views[:-1], outputs=views[-1:])


def _with_views(step: Launch) -> Launch:
    return step._replace(inputs=[View.known(x) if isinstance(x, Symbol) else x for x in step.inputs])


def _is_elementwise(step: Launch) -> bool:
    """Not if it has a scale for each channel, which ties it to an axis."""
    if not issubclass(step.operator, Elementwise | Copy) or len(step.outputs) != 1:
        return False
    leaves: list[object] = []
    mapped((step.options, step.scalings), leaves.append)
    return not any(isinstance(leaf, QuantizationInfo) and leaf.is_per_channel for leaf in leaves)
