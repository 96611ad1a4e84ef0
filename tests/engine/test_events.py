import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds import Listening, outcomes_of, small_ring

from offramp.engine.events import first_event_s, pop_first, refill, schedule, unschedule
from offramp.engine.replication import Replication
from offramp.engine.tables import empty_wheel
from offramp.models.observation import Fate
from offramp.policies.rules import Random

SLOTS = 12
EMPTY = Replication(small_ring(), 0, room=SLOTS)
# Ties, neighbours in one slice, and times a whole number of turns apart.
GAPS_S = st.sampled_from([0, 1e-9, 0.25, 1, 2, 4, 64]) | st.floats(0, 10)
MOVES = st.one_of(
    st.tuples(st.just("set"), st.integers(0, SLOTS - 1), GAPS_S),
    st.tuples(st.just("pop"), st.none(), GAPS_S),
    st.tuples(st.just("resize"), st.sampled_from([1, 2, 8]), st.sampled_from([0, 3.7, 64, 256])),
)


@given(st.lists(MOVES, min_size=20, max_size=80), st.permutations(range(SLOTS)))
def test_events_come_by_time_and_then_by_age(moves, ages):
    world, due_s = EMPTY.new_world(), {}
    world.jobs.age, clock = ages, world.clock[0]
    for move, which, amount in moves:
        if move == "resize":
            old_wheel, world = world.wheel, world._replace(**empty_wheel(which))
            clock.slices_per_s = amount
            refill(world, old_wheel)
        elif move == "set":
            if which in due_s:
                unschedule(world, which)
            due_s[which] = clock.now_s + amount
            schedule(world, which, due_s[which])
        else:
            horizon_s = clock.now_s + amount
            first = min(due_s, key=lambda slot: (due_s[slot], ages[slot]), default=None)
            if due_s.get(first, math.inf) > horizon_s:
                assert first_event_s(world, horizon_s) > horizon_s
                clock.now_s = horizon_s
            else:
                clock.now_s = due_s.pop(first)
                assert first_event_s(world, horizon_s) == clock.now_s
                assert pop_first(world) == first


@pytest.mark.parametrize("policy", [Random, Listening])
def test_a_drop_is_heard_of_at_a_deadline_months_after_the_run(policy):
    scenario = small_ring(
        links__model="queue",
        links__max_backlog_s=1e-6,
        applications__infotainment__deadline_s=1e7,
    )
    outcomes = outcomes_of(scenario, policy())
    waited = outcomes[(outcomes.fate == Fate.NETWORK) & (outcomes.deadline_s == 1e7)]
    assert len(waited)
    assert (waited.heard_s == waited.time_s + 1e7).all()
