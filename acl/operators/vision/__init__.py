"""From pixels to objects: thresholds, components, contours, corners, tracking and HOG."""
