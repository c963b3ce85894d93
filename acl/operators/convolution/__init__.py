"""2-D convolution, by whichever method suits its shapes, and the convolutions that are made of it."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
