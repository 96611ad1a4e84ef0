"""One rule gives one run, in whichever form it is written."""

import random

import numpy as np
import pytest
from worlds import Listening, assert_same, on_trace, outcomes_of, plain, small_ring

from offramp import BatchedPolicy, CompiledPolicy, Fate, InputError, Policy, Route
from offramp.policies.rules import LeastDelay, Random


class Wary(CompiledPolicy):
    """Moves on after its own miss, and shuns the cellular link after many of the fleet's."""

    memory_size = 1

    def start(self, scenario, rng):
        self.fleet = np.zeros(1)

    def hear(self, outcome):
        self.memory[0] += outcome.fate != Fate.ON_TIME

    def overhear(self, outcome):
        self.fleet[0] += outcome.fate != Fate.ON_TIME

    def choose(self, task, options):
        return int(self.memory[0] + task.vehicle) % (3 if self.fleet[0] % 7 < 4 else 2)


class WaryInPython(Policy):
    def start(self, scenario, rng):
        self.fleet, self.memory = np.zeros(1), np.zeros(1)

    hear, overhear, choose = Wary.hear, Wary.overhear, Wary.choose


@pytest.mark.parametrize("room", [8, 4096])
def test_compiled_and_python_policies_hear_the_same_news(room):
    scenario = small_ring(telemetry_age_s=0.7)
    expected = outcomes_of(scenario, Wary())
    assert len(set(expected.option)) == 3
    assert_same(outcomes_of(scenario, Wary(), room=room), expected)
    assert_same(outcomes_of(scenario, WaryInPython(), room=room), expected)


@pytest.mark.parametrize("links", ["windowed", "queue"])
def test_tasks_that_end_early_end_as_if_they_were_waited_for(links):
    scenario = small_ring(vehicles=240, links__model=links, mobility__segment_m=20, rsus__range_m=9)
    waited_for = outcomes_of(scenario, Listening())
    assert {Fate.ON_TIME, Fate.LATE, Fate.NETWORK, Fate.MOBILITY} <= set(waited_for.fate)
    assert_same(outcomes_of(scenario, Random()), waited_for)


def test_a_batched_rule_with_no_window_is_the_rule_itself():
    class Quickest(BatchedPolicy):
        window_s = 0

        def choose_many(self, tasks, options):
            return options.delay_s.argmin(axis=1)

    assert_same(outcomes_of(small_ring(), Quickest()), outcomes_of(small_ring(), LeastDelay()))


def test_every_policy_gets_the_same_tasks():
    one, other = (outcomes_of(small_ring(), policy, seed=3) for policy in (Random(), LeastDelay()))
    for key in ("time_s", "vehicle", "upload_kb", "download_kb", "work_gi"):
        np.testing.assert_array_equal(one[key], other[key])


@pytest.mark.parametrize(("age_s", "options"), [(0, [0, 1, 2]), (0.1, [0, 0, 1])])
def test_vehicles_share_a_policys_state_only_under_live_telemetry(age_s, options):
    class Counting(Policy):
        def __init__(self):
            self.sent = []

        def choose(self, task, options):
            self.sent.append(task.id)
            return len(self.sent) - 1

    scenario = plain(vehicles=2, telemetry_age_s=age_s)
    tasks = outcomes_of(scenario, Counting(), at=[1.0, 2.0, 3.0], vehicle=[0, 1, 0])
    assert tasks.option.tolist() == options


@pytest.mark.parametrize(("age_s", "options"), [(0, [0, 1, 2]), (0.1, [0, 0, 1])])
@pytest.mark.parametrize("way", ["list", "number", "undeclared"])
def test_class_attributes_are_shared_only_under_live_telemetry(age_s, options, way):
    class Base(Policy):
        sent, count = [], 0

    class Counting(Base):
        def choose(self, task, options):
            self.sent.append(task.id)
            Base.count += 1
            Counting.late = getattr(Counting, "late", 0) + 1
            return {"list": len(self.sent), "number": self.count, "undeclared": self.late}[way] - 1

    scenario = plain(vehicles=2, telemetry_age_s=age_s)
    tasks = outcomes_of(scenario, Counting(), at=[1.0, 2.0, 3.0], vehicle=[0, 1, 0])
    assert tasks.option.tolist() == options


def test_vehicles_do_not_all_make_the_same_draws():
    class Dice(Policy):
        of_class = np.random.default_rng(0)

        def __init__(self):
            self.own = random.Random(0)

        def choose(self, task, options):
            return 2 * self.own.randrange(2) + int(self.of_class.integers(2))

    scenario = plain(vehicles=40, telemetry_age_s=1)
    tasks = outcomes_of(scenario, Dice(), at=np.arange(40) / 4, vehicle=np.arange(40))
    assert set(tasks.option) == {0, 1, 2, 3}


def test_a_policy_is_told_that_it_will_overhear_nothing():
    assert Wary().cautions(plain()) == []
    assert "never called" in Wary().cautions(plain(observations="client"))[0]


def rule(form, choose):
    return type("Mine", (form,), {"choose": choose})()


@pytest.mark.parametrize(
    ("form", "choose", "said"),
    [
        (Policy, lambda self, task, options: None, "returned nothing"),
        (Policy, lambda self, task, options: 9, "there are 4"),
        (Policy, lambda self, task, options: -1, "there are 4"),
        (Policy, lambda self, task, options: 0, r"\(edge\), which is masked"),
        (Policy, lambda self, task, options: Route.LOCAL, "Return the option's index"),
        (Policy, lambda self, task, options: task.deadline, "Did you mean 'deadline_s'"),
        (CompiledPolicy, lambda self, task, options: 0, "masked"),
        (CompiledPolicy, lambda self, task, options: options[7].route, "IndexError"),
    ],
)
def test_a_mistake_names_the_policy_the_task_and_the_cause(tmp_path, form, choose, said):
    scenario = on_trace(tmp_path, {"car": {t: 60 * t for t in range(5)}}, [0])
    with pytest.raises(InputError, match=f"Mine, on task 0 .*{said}"):
        outcomes_of(scenario, rule(form, choose), at=[3.0])


def writes_to_the_fleet(self, task, options):
    self.fleet[0] = 1
    return 0


@pytest.mark.parametrize(
    ("choose", "said"),
    [
        (lambda self, task, options: 1.5, "returns float64"),
        (writes_to_the_fleet, "cannot be compiled"),
    ],
)
def test_a_compiled_policy_that_breaks_the_rules_is_refused(choose, said):
    with pytest.raises(InputError, match=said):
        outcomes_of(plain(), rule(CompiledPolicy, choose))


def test_a_vehicle_cannot_spread_its_news_through_shared_weights():
    class Gossip(Policy):
        weights = np.zeros(1)

        def choose(self, task, options):
            return 0

        def hear(self, outcome):
            self.weights[0] = outcome.delay_s

    with pytest.raises(InputError, match="only a Swap"):
        outcomes_of(plain(telemetry_age_s=1), Gossip())


def test_no_policy_is_told_of_changes_to_come():
    class Nosy(Policy):
        def start(self, scenario, rng):
            self.changes = scenario.changes

        def choose(self, task, options):
            return 0

    outcomes_of(plain(changes=[{"kind": "surge", "factor": 2, "at_s": 5}]), policy := Nosy())
    assert policy.changes == []
