"""Writing arrays to a .npz file one by one."""

from __future__ import annotations

import contextlib
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import acl

Save = Callable[[dict[str, np.ndarray]], None]


@contextlib.contextmanager
def archive(path: Path, replace: bool) -> Iterator[Save]:
    """The file appears once it is whole, and not at all if it would be empty."""
    if path.suffix.lower() != ".npz":
        raise acl.Error(f"--output must name a .npz file, got {path}")
    if not path.parent.is_dir():
        raise acl.Error(f"--output is in the folder {path.parent}, which doesn't exist")
    _require_free(path, replace)
    partial = path.with_name(f".acl-{os.urandom(8).hex()}.part")
    try:
        with zipfile.ZipFile(partial, "x") as zipped:

            def save(arrays: dict[str, np.ndarray]) -> None:
                for key, array in arrays.items():
                    with zipped.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)

            yield save
        if zipped.namelist():
            _require_free(path, replace)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _require_free(path: Path, replace: bool) -> None:
    if os.path.lexists(path) and not replace:
        raise acl.Error(f"{path} exists; choose another name, or replace it with --force")
