"""Several work-items that share one sum or maximum."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from acl import ckw
from acl.ckw import Tile
from acl.cl._kernels.builder import Builder, Target
from acl.cl._kernels.memory import Index
from acl.cl._kernels.sizes import estimate, known_at_most, varies
from acl.cl._kernels.windows import only_if
from acl.core.sizes import ceil_div

Total = list[Tile]
Combine = Callable[[Total, Total], Total]

_BUSY_ITEMS = 2048  # Per compute unit of a GPU.
_FEWEST_TERMS = 8  # For a work-item, before more of them cost more than they save.
_MOST_KEPT = 64  # Floats in a work-item's registers.
_LONGEST_RUN = 256  # Float terms that are added one after another.


class Team:
    """Runs `jobs` reductions of `terms` terms, each on `size` work-items of one group.

    `job` and `member` number this work-item. If `terms_adjoin` in memory the members of a team are neighbours, and
    otherwise the jobs are, so that neighbours always read neighbouring elements.
    """

    def __init__(self, builder: Builder, jobs: int, terms: int, terms_adjoin: bool) -> None:
        self._builder, self._terms, target = builder, terms, builder.target
        self._group = target.largest_group
        self.size, wanted = 1, target.compute_units * _BUSY_ITEMS
        likely_terms = _likely_terms(target, jobs, terms, terms_adjoin)
        while self.size < self._group and likely_terms >= 2 * self.size * _FEWEST_TERMS:
            if estimate(jobs) * self.size >= wanted and not terms_adjoin:
                break
            self.size *= 2
        teams = self._group // self.size
        group, self._item = builder.work_group(ceil_div(jobs, teams), self._group)
        self._spacing = 1 if terms_adjoin else teams
        self.member: Index = self._item / self._spacing % self.size if self.size > 1 else 0
        job = group * teams + (self._item / self.size if terms_adjoin else self._item % teams)
        # A team without a job must still reach the barriers, so it repeats the last one.
        last = builder.count(jobs - 1)
        self.has_job, self.job = job <= last, ckw.minimum(job, last)
        self._arrays, self._steps = 0, ceil_div(terms, self.size)
        self._step: Index = None  # The counter of an unrolled loop, once terms are kept.

    def reduce(self, count: Index, nothing: Total, term: Callable[[Tile], Total], combine: Combine) -> Total:
        """Combine `term(i)` for each i below `count`. `nothing` is the total of no terms. All members get it."""
        builder, run = self._builder, _LONGEST_RUN * self.size
        total = self._variables(nothing)
        if known_at_most(self._terms, run):
            with self.share_of(count) as i:
                _assign(total, combine(total, term(i)))
        else:
            with builder.writer.op_range(builder.index(0), count, run) as first:
                partial = self._variables(nothing)
                with self.share_of(ckw.minimum(first + run, count), first) as i:
                    _assign(partial, combine(partial, term(i)))
                _assign(total, combine(total, partial))
        return self._share(total, combine) if self.size > 1 else total

    def share_of(self, stop: Index, start: Index = 0) -> contextlib.AbstractContextManager[Tile]:
        """A loop over this member's terms."""
        if self._step is not None:
            return self._unrolled()
        builder = self._builder
        first = builder.index(self.member + start)
        return builder.writer.op_range(first, stop, self.size, unroll=4 if builder.target.is_gpu else 1)

    def kept(self, term: Callable[[Tile], Tile], width: int) -> Callable[[Tile], Tile]:
        """For several loops over all the terms, of `width` float32 each: a GPU holds a few of them in its registers."""
        if not self._builder.target.is_gpu or not known_at_most(self._steps * width, _MOST_KEPT):
            return term
        array = self._builder.writer.declare_array("kept", ckw.DataType.FP32, self._steps * width)
        with self._unrolled() as i:
            array.store(self._step * width, term(i))
        return lambda _: array.load(self._step * width, width)

    @contextlib.contextmanager
    def _unrolled(self) -> Iterator[Tile]:
        builder = self._builder
        with builder.writer.op_range(builder.index(0), self._steps, unroll=self._steps) as self._step:
            i = self._step * self.size + self.member
            with only_if(builder, i < self._terms if self._terms % self.size else None):
                yield i

    @contextlib.contextmanager
    def leader(self) -> Iterator[None]:
        """A block for one member of each team that has a job."""
        with self._builder.writer.op_if(self.has_job & (self.member == 0) if self.size > 1 else self.has_job):
            yield

    def _variables(self, values: Total) -> Total:
        return [self._builder.variable("total", each.data_type, each.width, each) for each in values]

    def _share(self, totals: Total, combine: Combine) -> Total:
        writer, arrays = self._builder.writer, []
        for total in totals:
            self._arrays += 1
            length = self._group * total.width
            arrays.append(writer.declare_array(f"shared{self._arrays}", total.data_type, length, local=True))

        def publish() -> None:
            for array, total in zip(arrays, totals, strict=True):
                array.store(self._item * total.width, total)

        def fetch(item: Tile) -> Total:
            return [array.load(item * total.width, total.width) for array, total in zip(arrays, totals, strict=True)]

        publish()
        writer.op_barrier()
        with writer.op_range(self._builder.index(1), self.size.bit_length()) as level:
            half = self.size >> level
            with writer.op_if(self.member, "<", half):
                _assign(totals, combine(totals, fetch(self._item + half * self._spacing)))
                publish()
            writer.op_barrier()
        return fetch(self._item - self.member * self._spacing)


def _likely_terms(target: Target, jobs: int, terms: int, terms_adjoin: bool) -> int:
    """Where they vary, a GPU has one kernel for long lines and one for the others."""
    if not varies(terms):
        return estimate(terms)
    if target.is_gpu and terms_adjoin and terms >= target.largest_group * _FEWEST_TERMS:
        return target.largest_group * _FEWEST_TERMS
    # If a few jobs share a tensor of any size, each of them may be long.
    is_few = known_at_most(jobs, target.compute_units)
    return target.largest_group * _FEWEST_TERMS if is_few else estimate(terms)


def across_lanes(total: Total, combine: Combine) -> Total:
    """Combine the lanes of vectors into scalars."""
    while (half := total[0].width // 2) > 0:
        total = combine([each[0, :half] for each in total], [each[0, half:] for each in total])
    return total


def _assign(variables: Total, values: Total) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable[:] = value
