"""A plan for every task, made on a rough model in which each resource is one queue, in order.

Tasks are booked as they are created, each on the path that gains most. A path gains its chance of
being on time, less what it adds to the risks of those already booked, less what its work costs
the tasks still to come. That cost is from a dynamic program for each queue, over its backlog and
its future visits. Their rewards are what they would have gained in the rounds before.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints, Records, record_type, records
from offramp.arrays.kernels import inline, lean_kernel
from offramp.models.topology import NONE
from offramp.study.bounds.paths import Paths

#: The dynamic program knows this many backlogs, up to so many times a queue's usual window.
LEVELS, WINDOWS = 32, 2.0
#: The weight of the last round in what is expected of the next.
RECENCY = 0.15
#: A visit worth less is left out of the dynamic program.
LEAST_REWARD = 0.01
#: What the costs to later tasks and to booked ones count for. The model understates both.
LATER_WEIGHT, BOOKED_WEIGHT = 1.4, 3.0
#: In tasks, with times in mean deadlines: the worth of a margin, and the cost of work × its wait.
MARGIN_WEIGHT, CROWDING_WEIGHT = 0.25, 10.0

#: A path. Its delay is expected to be `late_s` more than the model says, give or take `spread_s`.
WAY = record_type(task=int, slack_s=float, late_s=float, spread_s=float, margin_s=float, gain=float)
#: One of its steps.
VISIT = record_type(
    queue=np.int32,
    homeward=bool,
    from_s=float,
    used_s=float,
    # What was found in this round. `place` is among the bookings, or NONE if it is dropped before.
    place=np.int32,
    arrives_s=float,
    wait_s=np.float32,
    cost=np.float32,
    # What is expected, from earlier rounds.
    usually_arrives_s=float,
    reward=np.float32,
    bears_s=np.float32,  # the wait at which it would just be on time
    later=np.int32,  # the row of `values` for the visits after it
    gap_s=np.float32,  # until the first of those
)
QUEUE = record_type(first=int, end=int, level_s=float)
BOOKING = record_type(arrives_s=float, used_s=float, ends_s=float, way=int)


class Book(NamedTuple):
    ways: Records
    visits: Records  # (ways, steps)
    queues: Records
    bookings: Records  # of each queue from its `first` to its `end`, in order of arrival
    values: Floats  # (rows, LEVELS): the rewards still to be had, less those with no backlog
    deadline_s: float  # the mean one
    max_wait_s: float
    least_gain: float  # of a path that is better than declining


def open_book(paths: Paths, deadline_s: float, max_wait_s: float, *, may_decline: bool) -> Book:
    rows, uses = paths
    queue, used = np.full(uses.shape, NONE), uses.row != NONE
    _, queue[used], counts = np.unique(uses.row[used], return_inverse=True, return_counts=True)
    window_s = np.bincount(queue[used], (uses.until_s - uses.from_s)[used]) / counts
    level_s = WINDOWS * window_s / (LEVELS - 1)
    given = {key: uses[key] for key in ("homeward", "from_s", "used_s")}
    return Book(
        records(len(rows), WAY, task=rows.task, slack_s=rows.slack_s),
        records(uses.shape, VISIT, queue=queue, usually_arrives_s=uses.from_s, **given),
        records(len(counts), QUEUE, first=np.cumsum(counts) - counts, level_s=level_s),
        records(counts.sum(), BOOKING),
        np.zeros((counts.sum() + 1, LEVELS), np.float32),
        float(deadline_s),
        float(max_wait_s),
        0.0 if may_decline else -math.inf,
    )


def book_round(book: Book, tasks: int, number: int) -> Ints:
    """Each task's way, or NONE. The book learns from it for the next round."""
    chosen, book.queues.end = np.full(tasks, NONE), book.queues.first
    _book_all(book, chosen, max(RECENCY, 1 / (1 + number)))
    visits = book.visits.reshape(-1)
    order, arrives_s = np.flatnonzero(visits.queue != NONE), visits.usually_arrives_s
    keys = visits.queue * (np.ptp(arrives_s) + 1) + arrives_s
    _value(visits, order[np.argsort(keys[order])], book.queues, book.values)
    return chosen


@lean_kernel
def _book_all(book: Book, chosen: Ints, recency: float) -> None:
    ways, first = book.ways, 0
    while first < len(ways):
        end, best, best_gain = first, NONE, book.least_gain
        while end < len(ways) and ways[end].task == ways[first].task:
            _try(book, end)
            if ways[end].gain > best_gain:
                best, best_gain = end, ways[end].gain
            end += 1
        for way in range(first, end):
            _learn(book, way, first, end, recency)
        if best != NONE:
            _commit(book, best)
        chosen[ways[first].task], first = best, end


@inline
def _chance(margin_s: float, spread_s: float) -> float:
    """Of being on time."""
    return min(max(0.5 + margin_s / (spread_s + 1e-12), 0.0), 1.0)


@inline
def _try(book: Book, number: int) -> None:
    """Find where each visit of a way would be booked, and what the way would gain."""
    way, bookings, waited_s, cost, dropped = book.ways[number], book.bookings, 0.0, 0.0, False
    for step in range(book.visits.shape[1]):
        visit = book.visits[number, step]
        visit.arrives_s = visit.from_s + waited_s + way.late_s * visit.homeward
        visit.place, visit.wait_s, visit.cost = NONE, 0.0, 0.0
        if visit.queue == NONE or dropped:
            continue
        queue = book.queues[visit.queue]
        place = queue.end
        while place > queue.first and bookings[place - 1].arrives_s > visit.arrives_s:
            place -= 1
        if place > queue.first:
            visit.wait_s = max(bookings[place - 1].ends_s - visit.arrives_s, 0.0)
        waited_s, dropped = waited_s + visit.wait_s, visit.wait_s > book.max_wait_s
        if not dropped:
            values, left_s = book.values[visit.later], visit.wait_s - visit.gap_s
            lost = _at(values, left_s / queue.level_s)
            lost -= _at(values, (left_s + visit.used_s) / queue.level_s)
            crowding = visit.used_s * min(visit.wait_s, book.deadline_s) / book.deadline_s**2
            visit.place, visit.cost = place, LATER_WEIGHT * lost + CROWDING_WEIGHT * crowding
            visit.cost += BOOKED_WEIGHT * _push(book, visit, False)
            cost += visit.cost
    way.margin_s = way.slack_s - way.late_s - waited_s
    way.gain = _chance(way.margin_s, way.spread_s) - cost
    way.gain += MARGIN_WEIGHT * max(way.margin_s, 0.0) / book.deadline_s


@inline
def _push(book: Book, visit: Records, really: bool) -> float:
    """The chances that a visit takes from those who were booked before it, but arrive after."""
    ends_s, lost = visit.arrives_s + visit.wait_s + visit.used_s, 0.0
    for place in range(visit.place, book.queues[visit.queue].end):
        booking = book.bookings[place]
        ends_s += booking.used_s
        if ends_s <= booking.ends_s:
            break
        way = book.ways[booking.way]
        margin_s = way.margin_s - (ends_s - booking.ends_s)
        lost += _chance(way.margin_s, way.spread_s) - _chance(margin_s, way.spread_s)
        if really:
            way.margin_s, booking.ends_s = margin_s, ends_s
    return lost


@inline
def _commit(book: Book, number: int) -> None:
    for step in range(book.visits.shape[1] - 1, -1, -1):  # so that one queue may be met twice
        visit = book.visits[number, step]
        if visit.place == NONE:
            continue
        _push(book, visit, True)
        queue = book.queues[visit.queue]
        for place in range(queue.end, visit.place, -1):
            book.bookings[place] = book.bookings[place - 1]
        queue.end += 1
        own = book.bookings[visit.place]
        own.arrives_s, own.used_s, own.way = visit.arrives_s, visit.used_s, number
        own.ends_s = visit.arrives_s + visit.wait_s + visit.used_s


@inline
def _learn(book: Book, number: int, first: int, end: int, recency: float) -> None:
    """What the task would give for each visit of a way, and how long it could wait for it."""
    for step in range(book.visits.shape[1]):
        visit = book.visits[number, step]
        if visit.queue == NONE:
            continue
        own, otherwise = _gain_if_free(book, number, visit.queue), 0.0
        for other in range(first, end):
            gain = _gain_if_free(book, other, visit.queue)
            if math.isnan(gain):
                otherwise = max(otherwise, book.ways[other].gain)
            elif gain > own:  # that way stands for the task at this queue
                otherwise = math.inf
        visit.reward += recency * (max(own - otherwise, 0.0) - visit.reward)
        visit.bears_s += recency * (book.ways[number].margin_s + visit.wait_s - visit.bears_s)
        visit.usually_arrives_s += recency * (visit.arrives_s - visit.usually_arrives_s)


@inline
def _gain_if_free(book: Book, number: int, queue: int) -> float:
    """A way's gain if a queue were empty and cost nothing, or NaN if it does not go there."""
    way = book.ways[number]
    for step in range(book.visits.shape[1]):
        visit = book.visits[number, step]
        if visit.queue == queue:
            likelier = _chance(way.margin_s + visit.wait_s, way.spread_s)
            return way.gain + visit.cost + likelier - _chance(way.margin_s, way.spread_s)
    return math.nan


@inline
def _at(values: Floats, level: float) -> float:
    """Between two levels."""
    level = min(max(level, 0.0), LEVELS - 1.0)
    below = min(int(level), LEVELS - 2)
    return values[below] + (level - below) * (values[below + 1] - values[below])


@lean_kernel
def _value(visits: Records, order: Ints, queues: Records, values: Floats) -> None:
    """Go backwards through each queue's visits, taking or passing each. Row 0 stays for none."""
    rows, later, later_s, queue = 0, 0, 0.0, NONE
    for nth in range(len(order) - 1, -1, -1):
        visit = visits[order[nth]]
        if visit.queue != queue:
            later, later_s, queue = 0, visit.usually_arrives_s, visit.queue
        visit.later, visit.gap_s = later, later_s - visit.usually_arrives_s
        if visit.reward < LEAST_REWARD:
            continue
        rows, level_s = rows + 1, queues[queue].level_s
        gap, used, bears = visit.gap_s / level_s, visit.used_s / level_s, visit.bears_s / level_s
        after, top = values[later], 0.0
        for level in range(LEVELS):
            value = _at(after, level - gap)
            if level < bears + 0.5:
                gain = visit.reward + _at(after, level + used - gap) - value
                value += min(bears + 0.5 - level, 1.0) * max(gain, 0.0)
            top = top if level else value
            values[rows, level] = value - top
        later, later_s = rows, visit.usually_arrives_s
