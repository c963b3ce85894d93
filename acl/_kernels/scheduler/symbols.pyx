"""Makes and walks the symbols of `acl.graph.ir.symbols`. A model's trace has about ten for each of its layers."""

cimport cython

from acl._kernels.scheduler import sizes

cdef object extents = sizes.extents


@cython.binding(True)
def initialize(symbol, shape, dtype, /, *values, **named):
    """`Symbol.__init__`."""
    cdef dict state = symbol.__dict__
    cdef tuple fields = symbol._fields
    cdef Py_ssize_t place
    for place in range(min(len(values), len(fields))):
        state[fields[place]] = values[place]
    state.update(named)
    cdef tuple inputs = inputs_of(symbol)
    state["inputs"], state["dtype"] = inputs, dtype
    state["shape"] = shape if inputs and shape is inputs[0].shape else extents(shape)


cpdef tuple inputs_of(symbol):
    """The symbols in its fields, each of which holds one, a sequence of them, or None."""
    cdef list found = []
    for name in <tuple>symbol._sources:
        source = getattr(symbol, name)
        if isinstance(source, (tuple, list)):
            found.extend(source)
        elif source is not None:
            found.append(source)
    return tuple(found)


def fields_of(symbol):
    return {name: getattr(symbol, name) for name in <tuple>symbol._fields}


def is_permutation(tuple axes, Py_ssize_t rank):
    """Whether they are the plain ints below `rank`, in any order."""
    for axis in axes:
        if type(axis) is not int:
            return False
    for axis in range(rank):
        if axis not in axes:
            return False
    return len(axes) == rank


def is_identity(tuple axes):
    cdef Py_ssize_t place
    for place in range(len(axes)):
        if axes[place] != place:
            return False
    return True


def in_order(outputs):
    """The run-time symbols behind the outputs, each after its inputs and with its `uses` counted."""
    cdef list order = [], path = [], pending = [iter(outputs)]
    cdef set seen = set()
    while pending:
        for symbol in pending[len(pending) - 1]:
            if symbol in seen:
                symbol.uses += 1
            elif not symbol.is_static:
                seen.add(symbol)
                symbol.uses = 1
                path.append(symbol)
                pending.append(iter(symbol.inputs))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def label(results, layer):
    """Mark the new symbols behind some results as belonging to a layer."""
    cdef list pending = list(results)
    while pending and layer is not None:
        symbol = pending.pop()
        if symbol.layer is None and not symbol.is_static and not symbol.is_given:
            symbol.layer = layer
            pending.extend(symbol.inputs)
