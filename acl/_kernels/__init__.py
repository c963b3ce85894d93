"""Compiled code: the scheduler and its thread pool here, and a module per kernel family in a folder per tier."""
