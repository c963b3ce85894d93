"""Each verb, lane and tier against NumPy. The verbs are compiled here, so no wheel carries a module for tests."""

import ctypes
import inspect
import re

import numpy as np
import pytest

from support.compiler import COMPILABLE_TIERS, KERNELS, compile_c
from support.verbs import ALL, DTYPES, MEMORY_BYTES, VERBS

VECTORS = 128

PRELUDE = """
#include "simd/narrowing.h"
#include "simd/permuting.h"
#pragma GCC visibility push(default)
const int vector_bytes = VEC_BYTES;
#define STORED(index, statement) (memset(buffer, 0, sizeof buffer), statement, v_load(buffer + index * VEC_BYTES))
#define FUNCTION(name, lane, code) \\
    void name(char *result, const char *inputs, const char *memory, int n) { \\
        __attribute__((unused)) const Lane L = lane; \\
        __attribute__((unused)) char buffer[4 * VEC_BYTES]; \\
        __asm__("" :: "i"(__COUNTER__)); /* Keeps equal functions from being merged. */ \\
        Vec rows[16]; \\
        memcpy(rows, memory, sizeof rows); \\
        __attribute__((unused)) const Vec a = v_load(inputs), b = v_load(inputs + VEC_BYTES), \\
                                          c = v_load(inputs + 2 * VEC_BYTES); \\
        v_store(result, code); \\
    }
typedef void Function(char *, const char *, const char *, int);
void for_each_vector(Function *function, int count, char *results, const char *inputs, const char *memory, int n) {
    for (int i = 0; i < count; i++) function(results + i * VEC_BYTES, inputs + 3 * i * VEC_BYTES, memory, n);
}
"""


def source_of(cases):
    return PRELUDE + "".join(f"FUNCTION(verb_{i}_{lane}, {lane}, ({VERBS[i].code}))\n" for i, lane in cases)


@pytest.fixture(scope="module")
def library(tier, tmp_path_factory):
    path = tmp_path_factory.mktemp(tier) / "verbs.so"
    cases = [(index, lane) for index, verb in enumerate(VERBS) for lane in verb.lanes]
    done = compile_c(source_of(cases), tier, "-shared", "-fPIC", "-lm", "-o", path)
    assert done.returncode == 0, done.stderr
    return ctypes.CDLL(str(path))


def edge_values(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, 0.5, 1, 1.5, 2.5, 65504, 65520, 2**-24, 2**-25, 1 + 2**-11, limits.tiny, limits.max, np.inf, np.nan]
        return np.array([*sizes, *np.negative(sizes)], np.float64).astype(dtype)
    powers = [sign * 2**bits + step for bits in (0, 7, 8, 15, 16, 31, 63) for sign in (1, -1) for step in (-1, 0)]
    return np.array([power % 2**64 for power in powers], np.uint64).astype(dtype)


def random_inputs(rng, dtype, lanes):
    """For each vector, three inputs: a third each of any bits, ordinary numbers, and the values at the type's edges."""
    shape = VECTORS, 3, lanes
    any_bits = np.frombuffer(rng.bytes(VECTORS * 3 * lanes * dtype.itemsize), dtype).reshape(shape)
    ordinary = (rng.integers(-1200, 1200, shape) / 4).astype(np.float32 if dtype.kind == "f" else int).astype(dtype)
    return np.choose(rng.integers(3, size=shape), [any_bits, ordinary, rng.choice(edge_values(dtype), shape)])


@pytest.mark.parametrize("index", range(len(VERBS)), ids=[verb.code for verb in VERBS])
@np.errstate(all="ignore")
def test_a_verb_does_what_numpy_does(library, index):
    verb, rng = VERBS[index], np.random.default_rng(index)
    vector_bytes = ctypes.c_int.in_dll(library, "vector_bytes").value
    wanted_names = inspect.signature(verb.reference).parameters
    for lane in verb.lanes:
        dtype = DTYPES[lane]
        lanes = vector_bytes // verb.reads(dtype).itemsize
        a, b, c = random_inputs(rng, verb.reads(dtype), lanes).swapaxes(0, 1).copy()
        a, b, c = verb.domain(a, b, c) if verb.domain else (a, b, c)
        inputs = np.stack([a, b, c], 1)
        assert inputs.dtype == verb.reads(dtype)
        memory, results = rng.integers(256, size=MEMORY_BYTES, dtype=np.uint8), np.empty((VECTORS, vector_bytes), "u1")
        function = getattr(library, f"verb_{index}_{lane}")
        for n in verb.numbers(lanes, dtype):
            library.for_each_vector(function, VECTORS, results.ctypes, inputs.ctypes, memory.ctypes, n)
            known = {"a": a, "b": b, "c": c, "n": n, "memory": memory, "lanes": lanes, "dtype": dtype}
            want = verb.reference(**{name: value for name, value in known.items() if name in wanted_names})
            got = results.view(want.dtype)
            np.testing.assert_array_equal(got, np.broadcast_to(want, got.shape), f"{lane}, n = {n}")


def test_every_verb_is_tested():
    declared = re.findall(r'(?m)^    \w+ (?:\w+ ")?(\w+)"? ?\(', (KERNELS / "simd/__init__.pxd").read_text("utf-8"))
    tested = {name for verb in VERBS for name in re.findall(r"(\w+)\(", verb.code)}
    assert len(declared) > 90 and set(declared) - tested == set()


def test_a_lane_that_a_verb_lacks_is_a_compile_error(tmp_path):
    checked = [(index, verb) for index, verb in enumerate(VERBS) if verb.refuses_others]
    cases = [(index, lane) for index, verb in checked for lane in ALL if lane not in verb.lanes]
    tier = COMPILABLE_TIERS[:2][-1]
    done = compile_c(source_of(cases[:1]), tier, "-S", "-o", tmp_path / "one.s")
    assert done.returncode and "this verb does not take this lane" in done.stderr

    # Compilers stop after a few errors, so for the rest look for the call that raises it.
    done = compile_c(source_of(cases), tier, "-Derror(message)=unused", "-S", "-o", "-")
    functions = re.split(r"(?m)^_?verb_(\d+)_([A-Z]\d+):", done.stdout)[1:]
    bodies = zip(functions[::3], functions[1::3], functions[2::3], strict=True)
    refused = {(int(index), lane) for index, lane, body in bodies if "verb_lacks_lane" in body}
    assert [(VERBS[index].code, lane) for index, lane in cases if (index, lane) not in refused] == []
