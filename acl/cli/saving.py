"""Writing files so that none is left half made, and none is replaced unasked."""

from __future__ import annotations

import contextlib
import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

import acl
from acl.cli.printing import printable

Save = Callable[[dict[str, np.ndarray]], None]


@contextlib.contextmanager
def whole_file(path: Path, replace: bool) -> Iterator[BinaryIO]:
    """The file appears once it is whole, and not at all if it would be empty. It keeps a replaced one's permissions."""
    if not path.parent.is_dir():
        raise acl.Error(f"{path} is in the folder {path.parent}, which doesn't exist")
    require_free(path, replace)
    target = Path(os.path.realpath(path))  # A link stays a link.
    partial = target.with_name(f".acl-{os.urandom(8).hex()}.part")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
        if partial.stat().st_size:
            require_free(path, replace)
            partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def require_free(path: Path, replace: bool) -> None:
    if path.exists() and not path.is_file():
        raise acl.Error(f"{path} exists and isn't a plain file; choose another name")
    if os.path.lexists(path) and not replace:
        raise acl.Error(f"{path} exists; choose another name, or replace it with --force")


@contextlib.contextmanager
def archive(path: Path, replace: bool) -> Iterator[Save]:
    """A .npz file, written array by array."""
    if path.suffix.lower() != ".npz":
        raise acl.Error(f"--output must name a .npz file, got {path}")
    with whole_file(path, replace) as stream:
        with zipfile.ZipFile(stream, "w") as zipped:

            def save(arrays: dict[str, np.ndarray]) -> None:
                for key, array in arrays.items():
                    # Backslashes are doubled so that an escaped character can't pass for another file's name.
                    name = printable(key.replace("\\", "\\\\"))
                    with zipped.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)

            yield save
        if not zipped.namelist():
            stream.truncate(0)
