"""Stateless operators, a file per family: options, checks, output shape, kernel table and plan."""
