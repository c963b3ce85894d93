"""Every public call, on mutated arguments: it returns, or raises acl.Error or MemoryError, within a cap on both.

ACL_FUZZ_ROUNDS makes the search longer, and ACL_FUZZ_SEED makes it another.
"""

import faulthandler
import inspect
import os
import random
import resource
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import acl
from acl.functions._function import Function
from support import random_array
from support.memory import VIEWS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")

ROUNDS = int(os.environ.get("ACL_FUZZ_ROUNDS", "150"))
SEED = os.environ.get("ACL_FUZZ_SEED", "")
MOST_BYTES, MOST_SECONDS = 300 << 20, 120

PUBLIC = {name: getattr(acl, name) for name in acl.__all__}
CALLS = {name: f for name, f in PUBLIC.items() if inspect.isfunction(f) and f.__module__.startswith("acl.functions")}
CLASSES = {name: cls for name, cls in PUBLIC.items() if inspect.isclass(cls) and issubclass(cls, Function)}

SCALE = acl.QuantizationInfo(0.05, 3)
TYPES = ["float32", "uint8", "int8", "int16", "int32", "bool", "float16", "uint16", "int64", "float64", "uint64"]
SQUARE = np.float32([[0, 0], [3, 0], [3, 3], [0, 3]])
SHAPES = [(4,), (4, 4), (4, 2), (4, 4, 3), (4, 4, 4), (4, 4, 4, 4), (4, 4, 4, 4, 4)]
EXTENTS = [0, 1, 1, 2, 3, 4, 5, 7, 16, 17, 33, 65]
NUMBERS = [0, 1, -1, 2, 3, 5, -7, 255, 1000, 2**15, 2**31, -(2**31), 2**32 + 1, 2**63, -(2**63), 10**30, 10**400]
NUMBERS += [0.5, -0.0, 1e-45, 1e-300, 3e38, 1e300, float("inf"), float("-inf"), float("nan"), np.int8(-128)]
WORDS = ["same", "NCHW", "reflect", "constant", "nearest", "area", "bicubic", "wrap", "relu", "gelu", "single"]
WORDS += ["double", "nv12", "i420", "yuyv", "gray", "rgba", "mean", "argmax", "prod", "max", "l1", "symmetric", "edge"]
ODDITIES = [None, True, "", "nonsense", b"bytes", 1j, object(), {}, [], (), [[]], [1, "a"], [[1], [1, 2]], ..., str]
ODDITIES += [np.array(["a"]), np.array([None]), np.ones(3, "complex64"), np.zeros(2, "i2,i2"), acl.Tensor()]
SCALES = [SCALE, acl.QuantizationInfo(1e-30), acl.QuantizationInfo(1e30, -200), acl.QuantizationInfo([1, 2, 3, 4])]


def plausible(name, like, rng):
    """A value that a required parameter of this name often takes, beside the array `like`."""
    if name in ("x", "a", "b", "image", "int32s"):
        return acl.Tensor(like, SCALE) if like.dtype == "int8" and rng.random() < 0.8 else like
    arrays = [like, like, like[0], like.flat[:4].astype("float32"), like.astype("float32")]
    return rng.choice(
        {
            "name": ["relu", "gelu"],
            "op": ["sum", "max"],
            "source": ["rgb"],
            "target": ["gray", "nv12"],
            "points": [SQUARE, like],
            "dtype": ["uint8", "float32"],
            "quantization": [SCALE],
            "matrix": [np.eye(3), np.eye(3)[:2]],
            "table": [np.arange(256, dtype="uint8")],
            "boxes": [np.float32([[0, 0, 1, 1]])],
            "box_indices": [np.int32([0])],
            "indices": [np.zeros(like.shape, "int64"), np.zeros((4, 1), "int32")],
            "condition": [like > 0],
            "accumulator": [like, like.astype("int16")],
            "tensors": [[like, like]],
            "planes": [[like, like]],
            "axes": [tuple(reversed(range(like.ndim)))],
            "shape": [like.shape],
            "starts": [(0,)],
            "ends": [(2,)],
            "size": [1, 3, (3, 5)],
            "mean": [0.5, *arrays],
            "weights": [like, like[..., :1], like[:1], acl.Tensor(like.astype("int8"), SCALE)],
        }.get(name)
        or [1, 2, *arrays]
    )


def mutated(value, rng):
    if isinstance(value, (np.ndarray, acl.Tensor)) and is_numeric(value) and rng.random() < 0.8:
        return mutated_array(np.asarray(value), rng)
    if isinstance(value, (list, tuple)) and value and rng.random() < 0.6:
        index = rng.randrange(len(value))
        return (*value[:index], mutated(value[index], rng), *value[index + 1 :])
    pairs = [(rng.choice(NUMBERS), rng.choice(NUMBERS)), (rng.randrange(4), rng.randrange(4))]
    arrays = [mutated_array(np.zeros(rng.choice(SHAPES), "float32"), rng)]
    kinds = [WORDS, TYPES] if isinstance(value, str) else [NUMBERS, range(6)]
    return rng.choice(rng.choice([*kinds, *kinds, WORDS, TYPES, ODDITIES, SCALES, pairs, arrays]))


def is_numeric(value):
    return value is not ODDITIES[-1] and np.asarray(value).dtype.name in TYPES


def mutated_array(array, rng):
    shape, dtype = list(array.shape), array.dtype
    match rng.randrange(6):
        case 0:
            dtype = rng.choice(TYPES)
        case 1 | 2 if shape:
            shape[rng.randrange(len(shape))] = rng.choice(EXTENTS)
        case 3:
            shape = rng.choice([shape[1:], [1, *shape]])
        case 4 if dtype.name in ("uint8", "int8", "int16") and array.shape[:1] == (4,):
            return acl.Tensor(array, rng.choice([SCALES[1], SCALES[3], acl.QuantizationInfo(0.05)]))
        case _:
            return rng.choice(list(VIEWS.values()))(array)
    # Any bits at all, so floats include NaN and infinities.
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    bits = np.frombuffer(rng.randbytes(size), "uint8") % 2 if dtype == "bool" else rng.randbytes(size)
    return VIEWS["before a guard page"](np.frombuffer(bits, dtype).reshape(shape))


@pytest.fixture(autouse=True)
def capped():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + MOST_BYTES, limits[1]))
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True, file=sys.__stderr__)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_AS, limits)


def described(value):
    if isinstance(value, (np.ndarray, acl.Tensor)) and is_numeric(value):
        return f"<{np.asarray(value).dtype} {np.shape(value)} {getattr(value, 'quantization', '')}>"
    return repr(value)[:80]


def accepts(call, arguments):
    try:
        call(**arguments)
    except (acl.Error, MemoryError):
        return False
    except Exception as error:
        raise AssertionError(
            f"{error!r} for { {name: described(each) for name, each in arguments.items()} }"
        ) from error
    return True


def known_arguments():
    """Chance would hardly find tensors and a record that fit each other."""
    boxes, scores, cells = (random_array(0, shape, "float32") for shape in ((3, 4), (3, 1), (2, 2, 12)))
    codes = random_array(0, (3, 1, 16), "uint8")
    return {
        "perspective_matrix": (SQUARE, 2 * SQUARE),
        "optical_flow": (*random_array(0, (2, 50, 50), "uint8"), SQUARE),
        "hog_detect": (cells, np.ones(13, "float32"), acl.HOGInfo(1, 2, 2, 1, 3)),
        "laplacian_reconstruct": (acl.laplacian_pyramid(random_array(0, (7, 9), "uint8"), 2),),
        "preprocess_matrix": ((48, 64), (16, 16)),
        "narrow_matmul": (random_array(0, (2, 32), "float32"), codes, scores),
        "gather_blocks": (codes, np.int64([2, 0]), scores),
        "rotary_embedding": (cells, boxes, boxes, np.int32([2, 0])),
        "non_max_suppression": (boxes, scores[:, 0], 0.5),
        "roi_align": (cells, boxes, np.zeros(3, "int32"), 2),
        "roi_pool": (cells, np.pad(boxes, ((0, 0), (1, 0))), acl.ROIPoolingLayerInfo(2, 2)),
        "prior_boxes": (cells, cells, acl.PriorBoxLayerInfo([2], [0.1], aspect_ratios=[2])),
        "bounding_box_transform": (boxes, boxes, acl.BoundingBoxTransformInfo(9, 9)),
        "generate_proposals": (cells[..., :3], cells, boxes, acl.GenerateProposalsInfo(9, 9, min_size=0)),
        "box_nms_limit": (scores, boxes, acl.BoxNMSLimitInfo(-9, soft_nms_enabled=True)),
        "detection_output": (boxes[None], scores.T, cells[0], acl.DetectionOutputLayerInfo(1, True, "corner", 2, 0.5)),
        "detection_post_process": (
            *(boxes[None], boxes[None], boxes),
            acl.DetectionPostProcessLayerInfo(2, 2, 0, 0.5, 3, [1] * 4),
        ),
    }


def first_calls(call, rng):
    """A few sets of arguments that the call accepts."""
    parameters = inspect.signature(call).parameters
    if known := known_arguments().get(call.__name__):
        call(*known)
        return [dict(zip(parameters, known, strict=False))]
    required = [name for name, each in parameters.items() if each.default is each.empty or name == "size"]
    found = []
    for attempt in range(5000):
        like = random_array(attempt, rng.choice(SHAPES), rng.choice(TYPES[:6]))
        arguments = {name: plausible(name, like, rng) for name in required}
        if "quantization" in parameters and isinstance(arguments[required[0]], acl.Tensor):
            arguments["quantization"] = SCALE
        if accepts(call, arguments):
            found.append(arguments)
        if len(found) == 4 or (found and attempt > 100):
            return found
    raise AssertionError("no plausible arguments were accepted: add some to known_arguments()")


@pytest.mark.parametrize("name", CALLS)
def test_calls_survive_mutated_arguments(name):
    call, rng = CALLS[name], random.Random(name + SEED)
    parameters = inspect.signature(call).parameters
    accepted = first_calls(call, rng)
    for _ in range(ROUNDS):
        arguments = dict(rng.choice(accepted))
        for key in rng.choices([*parameters, *arguments], k=rng.choice([1, 1, 2])):
            arguments[key] = mutated(arguments.get(key, parameters[key].default), rng)
        if accepts(call, arguments):
            accepted.append(arguments)


@pytest.mark.parametrize("name", CLASSES)
def test_validate_never_raises(name):
    cls, rng = CLASSES[name], random.Random(name + SEED)
    parameters = inspect.signature(cls().configure).parameters
    for _ in range(ROUNDS // 3):
        like, arguments = np.zeros(rng.choice(SHAPES), rng.choice(TYPES[:3])), {}
        for key, parameter in parameters.items():
            value = plausible(key, like, rng) if parameter.default is parameter.empty else parameter.default
            value = mutated(value, rng) if rng.random() < 0.25 else None if key == "out" else value
            is_array = isinstance(value, np.ndarray) and is_numeric(value)
            arguments[key] = acl.TensorInfo(value.shape, value.dtype) if is_array else value
        status = cls.validate(**arguments)
        assert status or status.error_description.startswith(name)
