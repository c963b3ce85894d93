"""`python -m acl` is the `acl` command."""

from acl.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
