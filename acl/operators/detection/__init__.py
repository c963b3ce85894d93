"""What follows a detector's network: anchors, the decoding of boxes, and suppression."""

from acl.core.exports import lazy_exports

__getattr__, __dir__ = lazy_exports(__name__)
