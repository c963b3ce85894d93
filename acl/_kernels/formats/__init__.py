"""The inner loops of the readers of model files. They have no SIMD, and are compiled once."""
