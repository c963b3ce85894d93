"""Files as a bad disk or a cut download leaves them."""

import numpy as np

_EXTREMES = (b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0" * 4, b"\xff" * 9 + b"\1")


def damaged(data, count, seed=0):
    """`count` copies, each with a few bytes changed, repeated or lost."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        copy = bytearray(data)
        for kind in rng.integers(10, size=rng.integers(1, 4)):
            at, other = rng.integers(len(copy) or 1, size=2).tolist()
            if kind < 4:
                copy[at : at + 1] = bytes([(data[at % len(data)] + int(rng.choice([-2, -1, 1, 2, 4, 8]))) % 256])
            elif kind < 6:
                copy[at : at + 1] = rng.bytes(1)
            elif kind < 8:
                extreme = _EXTREMES[other % len(_EXTREMES)]
                copy[at : at + len(extreme)] = extreme
            elif kind == 8:
                copy[at : at + 4] = copy[other : other + 4]
            else:
                del copy[at : at + other % 16]
        yield bytes(copy)
