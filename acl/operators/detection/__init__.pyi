# What the package offers. Each name is imported on first use.
from acl.operators.detection.detectors import DetectionPostProcess as DetectionPostProcess
from acl.operators.detection.suppression import NonMaxSuppression as NonMaxSuppression
