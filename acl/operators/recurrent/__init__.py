"""Recurrent layers: the inputs of all steps go through one product, and the rest of a step is repeated."""
