"""From a list of steps to kernels: which steps share one, and its source."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from acl.cl._kernels.attention import write_attention
from acl.cl._kernels.builder import Builder, Launch, Target
from acl.cl._kernels.color import write_color_conversion
from acl.cl._kernels.convolution import write_convolution
from acl.cl._kernels.deconvolution import write_deconvolution
from acl.cl._kernels.dynamic_quantization import write_dynamic_codes, write_dynamic_scaling
from acl.cl._kernels.elementwise import Chain, Step, write_elementwise
from acl.cl._kernels.folding import write_reduction
from acl.cl._kernels.gather import write_gather
from acl.cl._kernels.memory import Layout
from acl.cl._kernels.movement import write_movement
from acl.cl._kernels.normalization import write_normalization
from acl.cl._kernels.pooling import write_pooling
from acl.cl._kernels.preprocess import write_preprocessing
from acl.cl._kernels.products import write_fully_connected, write_matrix_product
from acl.cl._kernels.resize import write_resize
from acl.cl._kernels.sizes import same
from acl.cl._kernels.softmax import write_softmax
from acl.core.errors import Error
from acl.core.sizes import ceil_div, maximum
from acl.core.strides import Shape
from acl.operators.attention import Attention
from acl.operators.base import Operator
from acl.operators.convolution import Convolution, Deconvolution
from acl.operators.convolution.base import ConvolutionBase
from acl.operators.convolution.depthwise import DepthwiseConvolution
from acl.operators.elementwise import Elementwise
from acl.operators.elementwise.dynamic_quantization import DynamicCodes, DynamicScaling
from acl.operators.images.color import ColorConversion
from acl.operators.images.preprocess import Preprocessing
from acl.operators.images.resize import Resample
from acl.operators.matrix import FullyConnected, MatrixProduct
from acl.operators.movement.base import Movement
from acl.operators.movement.indexing import Gather
from acl.operators.normalization.layers import L2Normalization, LayerNormalization, Standardization
from acl.operators.normalization.softmax import Softmax
from acl.operators.pooling import Pooling
from acl.operators.reduction.operator import Reduction

# The operators that a kernel is built around, with the kernel's name.
_WRITERS: dict[type[Operator], tuple[str, Callable[[Builder, Step, Chain], None]]] = {
    Pooling: ("pooling", write_pooling),
    Softmax: ("softmax", write_softmax),
    **dict.fromkeys((LayerNormalization, Standardization, L2Normalization), ("normalization", write_normalization)),
    Reduction: ("reduction", write_reduction),
    DynamicScaling: ("dynamic_scaling", write_dynamic_scaling),
    DynamicCodes: ("dynamic_codes", write_dynamic_codes),
    Gather: ("gather_elements", write_gather),
    Resample: ("resize", write_resize),
    Preprocessing: ("preprocess", write_preprocessing),
    ColorConversion: ("convert_color", write_color_conversion),
    Movement: ("movement", write_movement),
    Attention: ("attention", write_attention),
    **dict.fromkeys((Convolution, DepthwiseConvolution), ("convolution", write_convolution)),
    Deconvolution: ("deconvolution", write_deconvolution),
    MatrixProduct: ("matmul", write_matrix_product),
    FullyConnected: ("fully_connected", write_fully_connected),
}
_UNFUSED = ColorConversion, Movement  # They store their results themselves, a part at a time.
MOST_STEPS = 32  # Keeps a kernel's arguments within what every device takes.


@dataclass(eq=False)
class Group:
    """The steps of one kernel, which has a work-item for every few elements of `shape`."""

    shape: Shape
    first: Step | None = None
    steps: list[Step] = field(default_factory=list)  # The elementwise ones.
    stored: list[int] = field(default_factory=list)

    def takes(self, step: Step, is_stored: bool) -> bool:
        if any(each and isinstance(each.operator, _UNFUSED) for each in (step, self.first)):
            return False
        has_shape = same(step.operator.outputs[0].shape, self.shape)
        if isinstance(step.operator, Elementwise):
            # A smaller result that is only broadcast is cheaper to compute again than to store.
            return len(self.steps) < MOST_STEPS and (has_shape or not is_stored)
        return has_shape and self.first is None


def grouped(steps: Sequence[Step], wanted: Collection[int]) -> list[Group]:
    """The kernels that compute the `wanted` tensors, in order.

    Going backwards, a step joins a group if only that group's elementwise steps read its result, or none at all do.
    """
    groups: list[Group] = []
    readers: dict[int, set[Group | None]] = {}  # None stands for a reader that needs the tensor in memory.
    for step in reversed(steps):
        result, *others = step.outputs
        is_empty = not any(info.size for info in step.operator.outputs)
        if is_empty or not any(each in wanted or each in readers for each in step.outputs):
            continue
        candidates = readers.get(result) or set(groups[:1])
        group = next(iter(candidates)) if len(candidates) == 1 else None
        is_stored = result in wanted
        if group is None or any(each in readers for each in others) or not group.takes(step, is_stored):
            groups.append(group := Group(step.operator.outputs[0].shape))
            is_stored = True
        is_elementwise = isinstance(step.operator, Elementwise)
        if is_elementwise:
            group.steps.insert(0, step)
        else:
            group.first = step
        group.stored += [result] * is_stored
        for number in step.inputs:
            if number is not None:
                readers.setdefault(number, set()).add(group if is_elementwise else None)
    return groups[::-1]


def has_kernel(kind: type[Operator]) -> bool:
    """Whether it has one for some types and options."""
    return issubclass(kind, (Elementwise, *_WRITERS))


def write_kernels(group: Group, layouts: list[Layout], target: Target) -> list[Launch]:
    """The temporaries that they need are added to `layouts`."""
    steps = [group.first, *group.steps] if group.first else group.steps
    extents = [
        layouts[number].extent for step in steps for number in (*step.inputs, *step.outputs) if number is not None
    ]
    builder = Builder(target, layouts, maximum(*extents) * _overreach(steps[0].operator))
    chain = Chain(builder, group.shape, group.steps, group.stored, group.first)
    if group.first is None:
        write_elementwise(builder, chain)
        builder.next_kernel("elementwise")
        return builder.launches
    for kind, (name, write) in _WRITERS.items():
        if isinstance(group.first.operator, kind):
            write(builder, group.first, chain)
            builder.next_kernel(name)
            return builder.launches
    raise Error(f"acl.cl has no kernel for {type(group.first.operator).__name__}")


def _overreach(operator: Operator) -> int:
    """By what factor a window's coordinates, padding and all, may exceed the tensor's own."""
    slides = (operator.vertical, operator.horizontal) if isinstance(operator, ConvolutionBase) else ()
    factor = 1
    for slide in getattr(operator, "slides", slides):
        factor *= ceil_div(slide.before + slide.outputs * slide.stride + slide.span, maximum(slide.extent, 1))
    return factor
