"""The image filters. `sweep` plans the driver that they share; each of the others describes its passes."""
