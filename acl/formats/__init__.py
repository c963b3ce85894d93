"""Readers of model files. They give plain records and arrays, and know nothing of how a model runs.

A reader checks every length and offset, raises `acl.Error` for whatever is wrong, and takes time and memory in
proportion to the file.
"""
