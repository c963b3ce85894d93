"""Non-maximum suppression within each class of each image. The window is (images by classes,).

A candidate meets a vector of kept boxes at a time. No step fuses or reorders its arithmetic, so every tier keeps the
same boxes.
"""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from acl._kernels cimport simd as v
from acl._kernels.detection.boxes cimport Box, BoxColumns, Boxes, box_at, overlaps, put_box, read_box
from acl._kernels.detection.candidates cimport (
    Candidate, Survivors, best_first, candidates_of, find_candidates, survivors_at
)
from acl._kernels.detection.collecting cimport Collection, run_collection
from acl._kernels.normalization.normalizing cimport exact_exp
from acl._kernels.reduction.stream cimport Stream, read_into, whole_vectors
from acl._kernels.scheduler.plan cimport Window, bind
from acl._kernels.simd cimport F32, S32, Vec

cdef enum:  # The operands. Without groups, theirs is NULL.
    BOXES, SCORES, GROUPS, SURVIVORS

cdef enum Decay:  # What overlap does to a score.
    ORIGINAL, LINEAR, GAUSSIAN


cdef struct Suppression:
    Boxes boxes
    Stream scores  # As (images, classes, boxes), read as float64.
    Stream groups  # A number for each box, likewise. Only those with the same suppress each other.
    Py_ssize_t classes
    Py_ssize_t background  # A class that has no survivors, or -1.
    double score_threshold
    bint rounds_threshold  # To float32, like the scores.
    bint keeps_threshold  # A score that equals it is a candidate.
    Py_ssize_t most_candidates
    Py_ssize_t capacity  # Of a list of survivors.
    bint is_centred  # A box is its centre and size.
    float margin  # Added to every length.
    float least_side
    float iou_threshold
    float eta  # Each survivor multiplies that threshold by this, while it is above a half.
    Decay decay
    float sigma
    float least_decayed_score


cdef struct Kept:
    BoxColumns boxes
    int32_t *group_lows  # The two words of each one's float64 group.
    int32_t *group_highs


cdef inline Box candidate_box(
    const Suppression *p, const char *data, Py_ssize_t image, Candidate candidate
) noexcept nogil:
    cdef Box box = read_box(&p.boxes, data, image, candidate.box, candidate.label)
    cdef float half_width = box.right / 2, half_height = box.bottom / 2
    if p.is_centred:
        box = Box(box.left - half_width, box.top - half_height, box.left + half_width, box.top + half_height, 0)
    elif not p.margin:  # With one, a box that is under a pixel wide rightly ends before it starts.
        if box.left > box.right:
            box.left, box.right = box.right, box.left
        if box.top > box.bottom:
            box.top, box.bottom = box.bottom, box.top
    box.area = (box.right - box.left + p.margin) * (box.bottom - box.top + p.margin)
    return box


cdef inline bint is_too_small(const Suppression *p, Box box) noexcept nogil:
    return p.least_side > 0 and not min(box.right - box.left, box.bottom - box.top) + p.margin >= p.least_side


cdef inline bint is_suppressed(
    Box box, const int32_t *group, Kept kept, Py_ssize_t count, float margin, float threshold
) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Vec hits
    while at < count:
        hits = v.less(F32, v.splat_f32(threshold), overlaps(box, &kept.boxes, at, v.splat_f32(margin)))
        if group != NULL:
            hits = v.bit_and(hits, v.equal(S32, v.splat(S32, group[0]), v.load(kept.group_lows + at)))
            hits = v.bit_and(hits, v.equal(S32, v.splat(S32, group[1]), v.load(kept.group_highs + at)))
        if v.any(hits):
            return at + v.first_set(F32, hits) < count
        at += v.lanes(F32)
    return False


cdef Py_ssize_t keep_apart(
    const Suppression *p, char **operands, Py_ssize_t image, const Candidate *candidates, Py_ssize_t count, Kept kept,
    Candidate *survivors
) noexcept nogil:
    cdef Py_ssize_t index = 0, total = 0
    cdef float threshold = p.iou_threshold
    cdef int32_t[2] group
    cdef double number = 0
    cdef bint is_hidden
    cdef Box box
    group[0] = group[1] = 0
    while index < count and total < p.capacity:
        box = candidate_box(p, operands[BOXES], image, candidates[index])
        if is_too_small(p, box):
            is_hidden = True
        elif operands[GROUPS] == NULL:
            is_hidden = is_suppressed(box, NULL, kept, total, p.margin, threshold)
        else:
            read_into(&p.groups, operands[GROUPS], candidates[index].box, 1, <char *>&number)
            number += 0.0  # Both zeros become one.
            memcpy(group, &number, 8)
            is_hidden = is_suppressed(box, group, kept, total, p.margin, threshold)
        if not is_hidden:
            put_box(&kept.boxes, total, box)
            kept.group_lows[total], kept.group_highs[total] = group[0], group[1]
            survivors[total], total = candidates[index], total + 1
            threshold = threshold * p.eta if threshold > 0.5 else threshold
        index += 1
    return total


cdef inline Vec decay_scores(
    const Suppression *p, Box box, const BoxColumns *boxes, float *scores, Py_ssize_t count
) noexcept nogil:
    """By their overlap with a box. Those that fall too low become minus infinity. Returns the best in every lane."""
    cdef Vec one = v.splat_f32(1), dropped = v.splat_f32(-INFINITY), best = dropped, overlap, weight, score
    cdef Py_ssize_t at = 0
    while at < count:
        overlap = overlaps(box, boxes, at, v.splat_f32(p.margin))
        overlap = v.min(F32, one, v.bit_and(overlap, v.less(F32, v.zero(), overlap)))  # Whatever the lane holds.
        if p.decay == LINEAR:
            weight = v.sub(F32, one, v.bit_and(overlap, v.less(F32, v.splat_f32(p.iou_threshold), overlap)))
        else:
            weight = exact_exp(v.div(F32, v.mul(F32, overlap, overlap), v.splat_f32(-p.sigma)))
        score = v.mul(F32, v.load(scores + at), weight)
        score = v.select(F32, v.less_equal(F32, v.splat_f32(p.least_decayed_score), score), score, dropped)
        v.store(scores + at, score)
        best, at = v.max(F32, best, score), at + v.lanes(F32)
    return v.fold(F32, best, v.max)


cdef Py_ssize_t keep_softly(
    const Suppression *p, char **operands, Py_ssize_t image, const Candidate *candidates, Py_ssize_t count, Kept kept,
    Candidate *survivors
) noexcept nogil:
    """Soft suppression: the best that is left survives, and lowers the scores of those that it overlaps."""
    cdef float *scores = <float *>kept.group_lows
    cdef Py_ssize_t index, total = 0
    cdef Vec best
    for index in range(whole_vectors(count)):
        scores[index] = candidates[index].score if index < count else -INFINITY
    for index in range(count):
        put_box(&kept.boxes, index, candidate_box(p, operands[BOXES], image, candidates[index]))
    index = 0
    while total < min(count, p.capacity):
        survivors[total] = Candidate(scores[index], candidates[index].box, candidates[index].label)
        scores[index], total = -INFINITY, total + 1
        best, index = decay_scores(p, box_at(&kept.boxes, index), &kept.boxes, scores, count), 0
        if v.first_f32(best) == -INFINITY:
            break
        while not v.any(v.equal(F32, v.load(scores + index), best)):
            index += v.lanes(F32)
        index += v.first_set(F32, v.equal(F32, v.load(scores + index), best))
    return total


cdef void run(const void *parameters, char **operands, const Window *window, char *scratch) noexcept nogil:
    """The scratch memory has 60 bytes for each box of an image, in whole vectors."""
    cdef const Suppression *p = <const Suppression *>parameters
    cdef Py_ssize_t room = whole_vectors(p.boxes.count), index, image, label, count
    cdef Candidate *found = <Candidate *>scratch
    cdef float *columns = <float *>(found + 2 * room)
    cdef Kept kept = Kept(
        BoxColumns(columns, columns + room, columns + 2 * room, columns + 3 * room, columns + 4 * room),
        <int32_t *>(columns + 5 * room), <int32_t *>(columns + 6 * room)
    )
    cdef double lowest = <float>p.score_threshold if p.rounds_threshold else p.score_threshold
    cdef Survivors *survivors
    cdef const Candidate *candidates
    lowest = lowest if p.keeps_threshold else nextafter(lowest, INFINITY)
    for index in range(window.start[0], window.stop[0]):
        image, label, count = index // p.classes, index % p.classes, 0
        if label != p.background:
            count = find_candidates(&p.scores, operands[SCORES], index * p.boxes.count, p.boxes.count, lowest, label,
                                    found)
        candidates, count = best_first(found, found + room, count), min(count, p.most_candidates)
        survivors = survivors_at(operands[SURVIVORS], index, p.capacity)
        if p.decay == ORIGINAL:
            survivors.count = keep_apart(p, operands, image, candidates, count, kept, candidates_of(survivors))
        else:
            survivors.count = keep_softly(p, operands, image, candidates, count, kept, candidates_of(survivors))


def suppress(Suppression parameters):
    return bind(run, &parameters, sizeof(parameters))


def collect(Collection parameters):
    return bind(run_collection, &parameters, sizeof(parameters))
