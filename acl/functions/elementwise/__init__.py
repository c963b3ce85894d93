"""Arithmetic, logic, conversions and functions of one element."""
