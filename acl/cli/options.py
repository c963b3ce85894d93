"""What the command takes."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import acl
from acl.cli.printing import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, printable(f"{self.prog}: {message} (see {self.prog} --help)") + "\n")


def count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def sizes(text: str) -> tuple[int, ...]:
    return tuple(count(part.strip()) for part in text.lower().replace("x", ",").split(","))


def image_size(text: str) -> tuple[int, ...]:
    if len(given := sizes(text)) > 2:
        raise argparse.ArgumentTypeError(f"must be a side or HEIGHTxWIDTH, got {text!r}")
    return given[0], given[-1]


def named_sizes(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, shape = text.rpartition("=")
    return name, sizes(shape)


def named_count(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name, count(size)


def numbers(text: str) -> tuple[float, ...]:
    values = tuple(map(float, text.split(",")))
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"must be a number, or three as R,G,B, got {text!r}")
    return values * (3 // len(values))


def fraction(text: str) -> float:
    if not 0.01 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0.01 to 1, got {text!r}")
    return float(text)


def score(text: str) -> float:
    if not math.isfinite(float(text)):
        raise argparse.ArgumentTypeError(f"must be a number, got {text!r}")
    return float(text)


def level(text: str) -> int:
    if not (text.isdecimal() and int(text) < 256):
        raise argparse.ArgumentTypeError(f"must be from 0 to 255, got {text!r}")
    return int(text)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Inputs may come after options too, which argparse alone allows only without subcommands."""
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if unknown := [each for each in rest if each.startswith("-") or options.command == "info"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.inputs = [*getattr(options, "inputs", ()), *rest]
    return options


def _parser() -> argparse.ArgumentParser:
    top = _Parser(prog="acl", description="Inspect, run and time ONNX and TFLite models.")
    top.add_argument("--version", action="version", version=f"acl {acl.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="{info,run,bench}")

    def command(name: str, purpose: str, needs_model: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        added.add_argument(
            "model", type=Path, nargs=None if needs_model else "?", metavar="MODEL", help="ONNX or TFLite"
        )
        added.add_argument("--json", action="store_true", help="print JSON")
        added.add_argument("--threads", type=count, metavar="N", help="default: one per usable CPU")
        return added

    command("info", "describe a model, or with no model this machine and installation", needs_model=False)

    run = command("run", "run a model on arrays or photographs")
    run.add_argument("--labels", type=Path, metavar="FILE", help="class names: one a line, or a JSON list")
    run.add_argument("--top", type=count, metavar="N", help="how many classes (default: 5) or boxes to show")
    run.add_argument("--threshold", type=score, default=0.5, metavar="F", help="a box's least score (default: 0.5)")
    run.add_argument("--draw", type=Path, metavar="PATH", help="save the boxes on a .png or .jpg, or into a folder")
    run.add_argument("-o", "--output", "--out", type=Path, metavar="FILE.npz", help="save the outputs")
    run.add_argument("--force", action="store_true", help="replace such files if they exist")
    _add_inputs(run, "a .npy or .npz file, a photograph, a folder, or NAME=FILE for one of the model's inputs")

    bench = command("bench", "time a model, and each of its layers")
    bench.add_argument("--runs", type=count, metavar="N", help="default: as many as take a second")
    bench.add_argument("--shape", type=named_sizes, action="append", metavar="NAME=1x128", help="of a made-up input")
    bench.add_argument("--dim", type=named_count, action="append", metavar="NAME=N", help="a named size: batch=8")
    _add_inputs(bench, "as for run (default: made-up inputs)")
    for each in (run, bench):
        each.add_argument("--device", type=str.lower, choices=("cpu", "opencl"), default="cpu", help="default: cpu")
    return top


def _add_inputs(command: argparse.ArgumentParser, meaning: str) -> None:
    command.add_argument("inputs", nargs="*", metavar="INPUT", help=meaning)
    group = command.add_argument_group("photographs", "The model gets (level / 255 - mean) / std.")
    group.add_argument("--size", type=image_size, metavar="HxW", help="if the model leaves it open (default: 224)")
    fit = group.add_mutually_exclusive_group()
    fit.add_argument("--crop", type=fraction, metavar="F", help="keep this much of the centre, unstretched")
    fit.add_argument("--letterbox", action="store_true", help="keep all of it unstretched, between two bands")
    group.add_argument("--pad-value", type=level, default=0, metavar="N", help="the level of those bands (default: 0)")
    group.add_argument("--bgr", action="store_true", help="give the channels as blue, green, red")
    group.add_argument("--mean", type=numbers, metavar="R,G,B", help="default: the file's, else ImageNet's (gray: 0)")
    group.add_argument("--std", type=numbers, metavar="R,G,B", help="default: the file's, else ImageNet's (gray: 1)")
