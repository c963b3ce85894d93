"""Decoding and suppression of boxes."""
