"""Anchors, box decoding and suppression."""
