"""Development tools: none is part of the package."""
