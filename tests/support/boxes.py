import numpy as np


def random_boxes(rng, count, side=60):
    corners = rng.random((count, 2), "float32") * side
    return np.hstack([corners, corners + 2 + rng.random((count, 2), "float32") * side / 2])


def overlap(box, others, margin=0):
    """Intersection over union, in float32."""
    box, others = np.float32(box), np.float32(others)
    sides = np.minimum(box[2:], others[..., 2:]) - np.maximum(box[:2], others[..., :2]) + margin
    areas = [(each[..., 2:] - each[..., :2] + margin).prod(-1) for each in (box, others)]
    common = sides.clip(0).prod(-1)
    return common / (areas[0] + areas[1] - common)


def survivors(boxes, scores, threshold, above=-np.inf, *, groups=None, margin=0, top=None, eta=1):
    """The indices that greedy suppression keeps."""
    scores, kept = scores.astype("float64"), []
    for index in [each for each in np.argsort(-scores, kind="stable") if scores[each] > above][:top]:
        rivals = np.int64(kept) if groups is None else np.int64(kept)[groups[kept] == groups[index]]
        if not (overlap(boxes[index], boxes[rivals], margin) > np.float32(threshold)).any():
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return np.int64(kept)
