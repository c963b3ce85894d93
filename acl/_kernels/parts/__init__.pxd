"""Inline loops and structs, which the families cimport. Nothing here is compiled by itself."""
