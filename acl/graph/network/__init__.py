"""A network as it was written, and what each of its nodes means in the primitives of `ir`."""
