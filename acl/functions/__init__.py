"""The public face of each operator: a class that holds tensors, and a one-shot call."""
