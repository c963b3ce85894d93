"""What follows a detector's network: anchors, the decoding of boxes, and suppression."""

from acl.operators.detection.detectors import DetectionPostProcess
from acl.operators.detection.suppression import NonMaxSuppression

__all__ = ["DetectionPostProcess", "NonMaxSuppression"]
