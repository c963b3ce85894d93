"""Strided copies and shuffles."""
