"""Checks finished wheels: size, libraries, page alignment, and that the aarch64 families have vector inner loops."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tools.installed_size import MOST_INSTALLED_BYTES

SYSTEM_LIBRARIES = ("libc.", "libm.", "libpthread.", "ld-linux")
# Instructions that each family's loops must have, beyond some vector arithmetic or move.
EXPECTED = {
    "neon/addition": {"uqsub", "sqadd", "sqrdmulh"},
    "neon/pooling": {"umax", "smax", "fmax"},
    "neon/gemm": {"fmla"},
    "neondot/gemm": {"sdot"},
    "neoni8mm/gemm": {"smmla"},
}
# A per-lane fallback shows as moves between general and vector registers.
MOST_LANE_MOVES = 0.25

_LINE = re.compile(r"^\s*([0-9a-f]+):\t(\S+)\t?(.*)$", re.MULTILINE)
_WHOLE_VECTOR = re.compile(r"\bq\d+|\bv\d+\.(16b|8b|8h|4h|4s|2s|2d)")
_ONE_LANE = re.compile(r"^v\d+\.[bhsd]\[\d+\], [wx]|^[wx]\d+, v\d+\.[bhsd]\[|^\{v\d+\.[bhsd]\}\[")


def inner_loops(module: Path) -> Iterator[list[tuple[str, str]]]:
    """The instructions from each backward conditional branch's target up to it, if no other such lies between."""
    listing = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", module], text=True)
    lines = _LINE.findall(listing)
    index_of = {address: index for index, (address, _, _) in enumerate(lines)}
    previous = -1
    for index, (_, name, operands) in enumerate(lines):
        target = re.search(r"([0-9a-f]+) <", operands) if name.startswith(("b.", "cb", "tb")) else None
        if target and (start := index_of.get(target[1], index)) < index:
            if start > previous:
                yield [line[1:] for line in lines[start:index]]
            previous = index


def neon_faults(module: Path, name: str) -> Iterator[str]:
    instructions = [each for loop in inner_loops(module) for each in loop]
    vector = [mnemonic for mnemonic, operands in instructions if _WHOLE_VECTOR.search(operands)]
    lane_moves = sum(bool(_ONE_LANE.search(operands)) for _, operands in instructions)
    if not vector:
        yield "has no vector inner loop"
    if missing := EXPECTED.get(name, set()) - set(vector):
        yield f"has no loop with {', '.join(sorted(missing))}"
    if lane_moves > MOST_LANE_MOVES * len(vector):
        yield f"has {lane_moves} single-lane moves in its inner loops, for {len(vector)} vector instructions"


def module_faults(module: Path) -> Iterator[str]:
    with module.open("rb") as file:
        elf = ELFFile(file)
        for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"):
            if not tag.needed.startswith(SYSTEM_LIBRARIES):
                yield f"links {tag.needed}"
        if elf["e_machine"] != "EM_AARCH64":
            return
        if any(segment["p_align"] < 0x10000 for segment in elf.iter_segments("PT_LOAD")):
            yield "isn't aligned for 64K pages"
    if module.parent.name.startswith("neon"):
        yield from neon_faults(module, f"{module.parent.name}/{module.name.partition('.')[0]}")


def faults(wheel: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)  # As pip does.
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB, and {size / 1e6:.1f} MB installed")
        if size >= MOST_INSTALLED_BYTES:
            yield f"{wheel.name} must install to less than {MOST_INSTALLED_BYTES} bytes"
        modules = sorted(Path(folder).rglob("*.so"))
        if "aarch64" in wheel.name:
            built = {f"{module.parent.name}/{module.name.partition('.')[0]}" for module in modules}
            yield from (f"{wheel.name} lacks {name}" for name in EXPECTED.keys() - built)
        for module in modules:
            yield from (f"{module.relative_to(folder)} {fault}" for fault in module_faults(module))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="+", type=Path)
    found = [fault for wheel in parser.parse_args().wheels for fault in faults(wheel)]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
