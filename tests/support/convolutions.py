"""Random geometries for convolutions of any rank, and their comparison with the sums of `support.taps`."""

import numpy as np

import acl
from support.memory import guarded
from support.taps import check_random_case, correlate, spread

KINDS = ["float32", "float16", "codes", "bytes"]
LAYOUTS = ["NHWC", "NCHW"]


def through(function):
    """A function class as a call like `conv2d`."""

    def call(x, weights, bias, *, residual=None, quantization=None, **options):
        layer, out = function(), acl.Tensor(None, quantization)
        layer.configure(x, weights, bias, out, acl.ConvolutionInfo(**options), residual=residual)
        layer.run()
        return out

    return call


def _on_guarded(call, *inputs):
    def moved(each):
        return acl.Tensor(guarded(each.numpy()), each.quantization) if isinstance(each, acl.Tensor) else guarded(each)

    return call(*(each if each is None else moved(each) for each in inputs))


def random_geometry(rng, rank, **fixed):
    """Keywords for `check_geometry`, with an image that the window fits."""
    choices = {"size": [1, 1, 2, 3, 3, 3, 4, 5], "stride": [1, 1, 1, 2, 2, 3, 7], "dilation": [1, 1, 1, 2, 3]}
    drawn = {name: np.array(fixed.get(name, rng.choice(values, rank))) for name, values in choices.items()}
    padding = rng.choice([0, 0, 1, 1, 2, 6], (rank, 2))
    extents = rng.choice([[1, 2, 9, 50, 300], [1, 2, 5, 8, 15, 23], [1, 2, 4, 7]][rank - 1], rank)
    extents = np.maximum(extents, (drawn["size"] - 1) * drawn["dilation"] + 1 - padding.sum(1))
    groups = rng.choice([1, 1, 1, 2, 3])
    channels, filters = groups * rng.choice(
        [1, 1, 2, 3, 4, 7, 16, 21, 70][: None if groups == 1 and rank < 3 else -1], 2
    )
    return drawn | {
        "shape": (rng.integers(1, 3), *extents, channels),
        "filters": filters,
        "padding": padding,
        "groups": groups,
    }


def check_geometry(call, rng, kind, shape, filters, size, *, layout="NHWC", run=_on_guarded, **options):
    """By default the padding keeps the size. With an `output_padding` the convolution is transposed."""
    options = {"stride": 1, "dilation": 1, "groups": 1} | options
    options.setdefault("padding", [(each, each) for each in np.array(size) // 2 * options["dilation"]])
    reference = spread if "output_padding" in options else correlate
    geometry = options | {name: np.broadcast_to(options[name], len(size)) for name in ("stride", "dilation")}
    shapes = shape, (filters, *size, shape[-1] // options["groups"])
    check_random_case(
        rng,
        call,
        lambda *both: reference(*both, **geometry),
        shapes,
        kind,
        layout == "NCHW",
        run,
        layout=layout,
        **options,
    )
