"""Register tiles, their operands and the output stage."""
