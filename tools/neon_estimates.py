"""Check the NEON register tiles without Arm hardware: `python -m tools.neon_estimates`.

No inner loop of any tile may touch the stack, and llvm-mca must put each full tile near the multiply peak.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator

from tools.tiers import INCLUDE, compile_flags

_OLDER_CORES = ("cortex-a76", "neoverse-n1")
CORES = {"neon": _OLDER_CORES, "neondot": _OLDER_CORES, "neoni8mm": ("neoverse-n2", "neoverse-v1")}
LEAST_SHARE = 0.85

_SOURCE = '#include "matrix/gemm_tile.h"\nvoid *const entry = multiply_tiles;\n'
_FULL_TILE = re.compile(r"_6x4|HALVES_8x2|^plain_")
_ITERATIONS = 200

Loop = list[str]


def output_of(command: list[str], text: str) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def multiplies(loop: Loop) -> Loop:
    return [line for line in loop if re.match(r"(fmla|sdot|smmla|smlal2?)\s", line)]


def inner_loops(assembly: str) -> Iterator[tuple[str, Loop]]:
    """Each loop that multiplies and holds no other loop, with its function."""
    function, body = "", []
    for line in map(str.strip, assembly.splitlines()):
        if match := re.match(r"(\w[\w.]*):", line):
            function, body = match[1], []
        elif re.match(r"[a-z]|\.L\w+:", line):
            body.append(line)
            if (label := f"{line.split()[-1]}:") in body:
                loop, body = body[body.index(label) :], []
                # A jump back to code that leaves by another way is only how the compiler laid out a branch.
                if multiplies(loop) and not any(re.match(r"(b|ret)\b(?!\.)", each) for each in loop[:-1]):
                    yield function, loop


def cycles(loop: Loop, core: str, analyser: str) -> float:
    command = [analyser, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={_ITERATIONS}"]
    (total,) = re.findall(r"Total Cycles:\s+(\d+)", output_of(command, "\n".join(loop)))
    return int(total) / _ITERATIONS


def least_cycles(loop: Loop, core: str, analyser: str) -> float:
    """For the loop's multiplies at the core's peak rate, measured with one for each sum so that none waits."""
    independent = list({line.split()[1]: line for line in multiplies(loop)}.values())
    return cycles(independent, core, analyser) / len(independent) * len(multiplies(loop))


def faults_of(tier: str, compiler: str, analyser: str) -> Iterator[str]:
    command = [compiler, *compile_flags(tier, compiler), f"-I{INCLUDE}", "-fPIC", "-S", "-xc", "-", "-o", "-"]
    loops = list(inner_loops(output_of(command, _SOURCE)))
    for function, loop in loops:
        if spills := [line for line in loop if re.search(r"\[sp\b", line)]:
            yield f"{tier} {function} spills: {'; '.join(spills)}"
    # In order of length, so that each function is left with its unrolled loop.
    full = {
        function: loop for function, loop in sorted(loops, key=lambda each: len(each[1])) if _FULL_TILE.search(function)
    }
    if not full:
        yield f"{tier} has no loop in a function that matches {_FULL_TILE.pattern}"
    for function, loop in sorted(full.items()):
        for core in CORES[tier]:
            share = least_cycles(loop, core, analyser) / cycles(loop, core, analyser)
            print(f"{tier:8} {function:22} {core:12} {share:.0%} of the multiply peak")
            if share < LEAST_SHARE:
                yield f"{tier} {function} is under {LEAST_SHARE:.0%} on {core}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--analyser", default="llvm-mca-19")
    options = parser.parse_args()
    faults = [fault for tier in CORES for fault in faults_of(tier, options.compiler, options.analyser)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
