"""Estimates whole NEON kernels without Arm hardware, from the instructions that they run under QEMU.

tools/neon_estimates.sh builds the modules as a wheel does, and runs this. Of the instructions of each call in
tools/neon_cases.py, few may move a vector to or from the stack, and few may handle a single lane.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tools.neon_estimates import output_of


class Core(NamedTuple):
    """`emulated` is QEMU's name for it, and `model` llvm-mca's."""

    emulated: str
    model: str


CORES = {
    "cortex-a72": Core("cortex-a72", "cortex-a72"),
    # LLVM takes the A76 for an A57, which has half its vector width. The N1 is the A76 made for servers.
    "cortex-a76": Core("cortex-a76", "neoverse-n1"),
    "neoverse-v1": Core("max,sve=off,sme=off,pauth=off", "neoverse-v1"),
}
MOST_SPILLS = MOST_PER_LANE = 0.03

_FIRST_ADDRESS, _MODULE_SPACE = 1 << 32, 1 << 24
_PAGE_BYTES, _LONGEST_BLOCK = 4096, 512
_STRETCHES, _STRETCH = 8, 1000

_BRANCH = re.compile(r"(b|bl|br|blr|ret|cbn?z|tbn?z|b\.\w+)(\s|$)")
_SPILL = re.compile(r"(ld|st)\w*\s+(q\d|\{).*\[sp\b")
_PER_LANE = re.compile(
    r"f?mov\s+v\d+\.[bhsd]\[|[fus]?mov\s+[wx]\d+, [vsd]\d|(ld|st)\d\s+\{[^}]*\}\["  # One lane of a vector.
    r"|(ld|st)u?rs?[bh]\s"  # One byte or short.
    r"|f(add|sub|mul|div|madd|max|min)\s+s\d"  # One float.
)


class Instruction(NamedTuple):
    function: str
    text: str


def link_in_place(objects: Path, package: Path) -> dict[int, Instruction]:
    """Links each kernel module again, with symbols and at an address of its own, which QEMU's filter needs."""
    code = {}
    for index, module in enumerate(sorted(package.glob("acl/_kernels/neon*/*.so"))):
        (compiled,) = (objects / module.parent.name).rglob(f"{module.name.partition('.')[0]}.o")
        place = f"-Wl,-Ttext-segment={_FIRST_ADDRESS + index * _MODULE_SPACE:#x}"
        subprocess.run(["aarch64-linux-gnu-gcc", "-shared", compiled, place, "-lm", "-o", module], check=True)
        code |= disassembled(output_of(["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", str(module)], ""))
    return code


def disassembled(listing: str) -> dict[int, Instruction]:
    code, function = {}, ""
    for line in listing.splitlines():
        if match := re.match(r"[0-9a-f]+ <(.+)>:", line):
            function = re.sub(r"^__pyx_\w*_kernels_\d+", "", match[1])
        elif match := re.match(r"\s*([0-9a-f]+):\t(.*?)\s*(//.*)?$", line):
            code[int(match[1], 16)] = Instruction(function, re.sub(r"[0-9a-f]+ <.*>", ".", match[2]))
    return code


def executed(log: str, code: dict[int, Instruction]) -> Iterator[int]:
    """The log has the first address of each block. One ends at a branch, at a page's end or at its greatest length."""
    for start in re.findall(r"(?m)^Trace \d+: \S+ \[\w+/(\w+)/", log):
        for address in range(int(start, 16), int(start, 16) + 4 * _LONGEST_BLOCK, 4):
            yield address
            if _BRANCH.match(code[address].text) or (address + 4) % _PAGE_BYTES == 0:
                break


def traces(core: Core, python: list[str], code: dict[int, Instruction]) -> Iterator[tuple[str, list[int], int]]:
    """Each case's title, the addresses that it ran in kernel modules, and its number of elements."""
    with tempfile.NamedTemporaryFile("r") as log:
        logging = ["-d", "exec,nochain", "-dfilter", f"{min(code):#x}..{max(code):#x}", "-D", log.name]
        command = ["qemu-aarch64", "-cpu", core.emulated, *logging, *python, "tools/neon_cases.py", log.name]
        parts = json.loads(subprocess.check_output(command, env=os.environ | {"ACL_NUM_THREADS": "1"}))
        for title, (start, stop, elements) in parts.items():
            log.seek(start)
            yield title, list(executed(log.read(stop - start), code)), elements


def as_jump(text: str) -> str:
    """llvm-mca charges a call 100 cycles, for instructions that a trace has already, and warns of a return."""
    return "b ." if re.match(r"(blr?|ret)\b", text) else text


def cycles(trace: list[Instruction], model: str, analyser: str) -> float:
    """From evenly spaced stretches of the trace, with every load in the first cache and every branch foreseen."""
    starts = range(0, len(trace), max(len(trace) // _STRETCHES, _STRETCH))
    lines = [as_jump(each.text) for start in starts for each in trace[start : start + _STRETCH]]
    views = ["-instruction-info=0", "-resource-pressure=0"]
    report = output_of([analyser, "-mtriple=aarch64", f"-mcpu={model}", "-iterations=1", *views], "\n".join(lines))
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) * len(trace) / len(lines)


def faults_of(trace: list[Instruction]) -> Iterator[str]:
    if not trace:
        yield "ran no kernel"
    for name, pattern, most in ("spills", _SPILL, MOST_SPILLS), ("handles single lanes", _PER_LANE, MOST_PER_LANE):
        if (found := share(trace, pattern)) > most:
            ((function, _),) = Counter(each.function for each in trace if pattern.match(each.text)).most_common(1)
            yield f"{name} in {found:.0%} of its instructions, most in {function}"


def share(trace: list[Instruction], pattern: re.Pattern[str]) -> float:
    return sum(count for each, count in Counter(trace).items() if pattern.match(each.text)) / max(len(trace), 1)


def show_loops(addresses: list[int], code: dict[int, Instruction]) -> None:
    """The instructions that run often, each with its count."""
    counts = Counter(addresses)
    least = max(counts.values()) / 20
    often = sorted(address for address, count in counts.items() if count >= least)
    for function, group in itertools.groupby(often, lambda address: code[address].function):
        print(f"{function}:", *(f"{counts[address]:7} {code[address].text}" for address in group), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=Path, required=True, help="the build's folder of objects")
    parser.add_argument("--package", type=Path, required=True, help="the folder that has acl and NumPy for aarch64")
    parser.add_argument("--sysroot", type=Path, required=True)
    parser.add_argument("--analyser", default="llvm-mca-19")
    parser.add_argument("--cores", nargs="+", choices=CORES, default=CORES)
    parser.add_argument("--show", metavar="PATTERN", help="list the loops of the cases whose titles match")
    options = parser.parse_args()
    (interpreter,) = options.sysroot.glob("usr/bin/python3.*[0-9]")
    variables = f"PYTHONHOME={options.sysroot}/usr,PYTHONPATH={options.package},OPENBLAS_NUM_THREADS=1"
    python = ["-L", str(options.sysroot), "-E", variables, str(interpreter)]
    code, faults = link_in_place(options.objects, options.package), []
    print(f"{'':12} {'estimates for 16 elements':32} instructions  cycles  spills  per lane")
    for name in options.cores:
        for title, addresses, elements in traces(CORES[name], python, code):
            trace = [code[address] for address in addresses]
            faults += [f"{title} on {name} {fault}" for fault in faults_of(trace)]
            if not trace:
                continue
            costs = len(trace), cycles(trace, CORES[name].model, options.analyser)
            figures = "{:12.1f} {:7.1f}".format(*(16 * cost / elements for cost in costs))
            print(f"{name:12} {title:32} {figures} {share(trace, _SPILL):7.0%} {share(trace, _PER_LANE):9.0%}")
            if options.show and re.search(options.show, title):
                show_loops(addresses, code)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
