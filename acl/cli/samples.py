"""From the INPUT arguments to the inputs of each run."""

from __future__ import annotations

import argparse
import mimetypes
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import acl
from acl.cli.framing import USUAL_SIZE, Framing, least_side, leaves_size_open
from acl.cli.models import Loaded
from acl.graph import Model

Arrays = dict[str, np.ndarray]


class Stray(acl.Error):
    """A file in a folder that was never meant as an input."""


@dataclass(frozen=True)
class Sample:
    """The files of one run: one per input of the model, or a single .npz for all."""

    paths: tuple[Path, ...]
    is_from_folder: bool = False

    def __str__(self) -> str:
        return " ".join(map(str, self.paths)) or "no input"

    @property
    def is_photograph(self) -> bool:
        return not all(map(_holds_arrays, self.paths))

    def read(self, loaded: Loaded, options: argparse.Namespace) -> tuple[Arrays, Framing | None]:
        """The inputs, and how the first photograph among them was fitted."""
        specs = loaded.model.inputs
        if len(self.paths) == 1 and self.paths[0].suffix.lower() == ".npz":
            arrays = _read_arrays(self.paths[0])
            return {specs[0].name: arrays.popitem()[1]} if len(arrays) == len(specs) == 1 else arrays, None
        inputs, first = {}, None
        for spec, path in zip(specs, self.paths, strict=True):
            if _holds_arrays(path):
                if len(arrays := _read_arrays(path)) != 1:
                    raise acl.Error(f"{path} must hold one array, got {len(arrays)}")
                inputs[spec.name] = arrays.popitem()[1]
                continue
            # Boxes are given in the pixels of the whole photograph.
            framing = Framing(self._pixels(path, None if loaded.detector else least_side(spec, options)), spec, options)
            scaling = loaded.model.quantization.get(spec.name)
            inputs[spec.name], first = framing.as_input(loaded.normalisations.get(spec.name), scaling), first or framing
        return inputs, first

    def run(self, model: Model, inputs: Arrays, options: argparse.Namespace) -> Arrays:
        """If the model fails on a size that the command chose, the error says so."""
        try:
            return model.run(inputs)
        except acl.Error as error:
            pictures = (spec for spec, path in zip(model.inputs, self.paths, strict=False) if not _holds_arrays(path))
            if options.size is None and any(map(leaves_size_open, pictures)):
                guess = "x".join(map(str, USUAL_SIZE))
                raise acl.Error(f"{error}; the size {guess} was a guess, so give the model's own with --size") from None
            raise

    def _pixels(self, path: Path, least: int | None) -> np.ndarray:
        from acl.cli import photographs  # Arrays don't need Pillow.

        try:
            return photographs.read(path, least)
        except photographs.NotAPhotograph:
            if self.is_from_folder and not _is_named_as_image(path):
                raise Stray from None
            raise


def find_samples(model: Model, arguments: list[str]) -> list[Sample]:
    """Each file is a run of a model with one input. For any other, the files together are one, or each .npz is."""
    names = [spec.name for spec in model.inputs]
    named, paths = {}, []
    for argument in arguments:
        name, _, file = argument.partition("=")
        if file and name in names and name not in named:
            named[name] = Path(file)
        elif file and not os.path.exists(argument) and os.path.exists(file):
            raise acl.Error(f"{name!r} is given twice or isn't an input; the model takes {_listed(model)}")
        else:
            paths.append(Path(argument))
    for path in (*named.values(), *paths):
        path.stat()
    if paths and not named and (len(names) == 1 or all(path.suffix.lower() == ".npz" for path in paths)):
        return list({sample.paths: sample for path in paths for sample in _expanded(path)}.values())
    if len(named) + len(paths) != len(names):
        raise acl.Error(f"the model takes {_listed(model)}; give a file for each, not {len(arguments)}")
    return [Sample(tuple(named[name] if name in named else paths.pop(0) for name in names))]


def _listed(model: Model) -> str:
    return ", ".join(map(str, model.inputs)) or "no input"


def _expanded(path: Path) -> list[Sample]:
    if not path.is_dir():
        return [Sample((path,))]
    if not (samples := [Sample((file,), True) for file in _files_in(path) if file.suffix.lower() != ".npz"]):
        raise acl.Error(f"{path} holds no photograph or .npy file")
    return samples


def _files_in(folder: Path) -> Iterator[Path]:
    """With those of its subfolders, in order, and without the hidden ones.

    A broken link or a closed folder comes as if it were a file, to be reported in its turn.
    """
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for path in paths:
        if path.name.startswith("."):
            continue
        if os.path.isfile(path) or not os.path.exists(path):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files_in(path)


def _holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def _is_named_as_image(path: Path) -> bool:
    kind = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
    return kind.startswith("image/") and kind != "image/svg+xml"


def _read_arrays(path: Path) -> Arrays:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, MemoryError):
        raise
    except Exception:  # A damaged header or archive fails in a dozen ways.
        raise acl.Error(f"{path} is cut short, or isn't a NumPy file of numbers") from None
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
