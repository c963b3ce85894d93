"""Where a model may keep its external data. A model from a stranger mustn't read the user's other files."""

from __future__ import annotations

import os

from acl.core.errors import Error


def find_external(model_path: str | None, location: str) -> str:
    """The real path of a data file: one in the model's folder, or a link from there into its Hugging Face cache."""
    if model_path is None:
        raise Error(f"the model keeps data in {location!r}, so it has to be loaded from its path")
    folder = os.path.realpath(os.path.dirname(model_path))
    named = os.path.normpath(os.path.join(folder, location))
    if "\0" not in location and not os.path.isabs(location) and _is_within(named, folder):
        real = os.path.realpath(named)
        # A model that is itself a link has a second folder, that of the file which it leads to.
        allowed = folder, os.path.dirname(os.path.realpath(model_path)), *_hub_stores(folder)
        if any(_is_within(real, each) for each in allowed):
            if not os.path.isfile(real):
                raise Error(f"the external data {location!r} is missing from {folder}")
            return real
    raise Error(f"the external data {location!r} is outside the model's folder")


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _hub_stores(folder: str) -> tuple[str, ...]:
    """The files in CACHE/models--NAME/snapshots/ are links into CACHE/models--NAME/blobs/, and on into CACHE/blobs/."""
    parts = folder.split(os.sep)
    for at in reversed(range(2, len(parts) - 1)):
        if parts[at] == "snapshots" and parts[at - 1].startswith(("models--", "datasets--", "spaces--")):
            return os.sep.join([*parts[:at], "blobs"]), os.sep.join([*parts[: at - 1], "blobs"])
    return ()
