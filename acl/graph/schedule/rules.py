"""How each primitive runs."""

from acl.graph.ir.symbols import Symbol
from acl.graph.schedule import decoding, elementwise, layers, loops, movement, products
from acl.graph.schedule.emitter import Rule

RULES: dict[type[Symbol], Rule] = {
    **movement.RULES,
    **elementwise.RULES,
    **layers.RULES,
    **products.RULES,
    **decoding.RULES,
    **loops.RULES,
}
