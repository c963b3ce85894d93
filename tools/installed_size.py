"""Checks the size of the installed package: every file that pip has recorded, with the bytecode that it compiled."""

import sys
from importlib.metadata import distribution

MOST_INSTALLED_BYTES = 20_000_000


def main() -> None:
    files = distribution("acl-compute").files or []
    if not any(file.suffix == ".so" for file in files):
        sys.exit("acl-compute is not installed from a wheel")
    size = sum(file.locate().stat().st_size for file in files)
    print(f"acl-compute takes {size / 1e6:.1f} MB, in {len(files)} files")
    if size >= MOST_INSTALLED_BYTES:
        sys.exit(f"it must take less than {MOST_INSTALLED_BYTES} bytes")


if __name__ == "__main__":
    main()
