"""What people pass to the Python functions, and how results show themselves."""

import copy
import pickle
import re

import numpy as np
import pytest
from worlds import PLAIN, on_trace, outcomes_of, plain, shown

import offramp
from offramp import BatchedPolicy, CompiledPolicy, InputError, Policy
from offramp.policies.arguments import split_call

WEIGHTED = """
from offramp import Policy

class Weighted(Policy):
    def __init__(self, share, other=1, seen=()):
        self.share, self.other, self.seen = share, other, seen

    def start(self, scenario, rng):
        assert "started" not in self.seen
        self.seen += type(self.seen)(["started"])

    def choose(self, task, options):
        return 0 if task.draw < self.share else self.other
"""
QUICK = {"seeds": 2, "workers": 1}


class Fixed(Policy):
    def __init__(self, option=0, note="same"):
        self._option, self.note, self.table = option, note, np.zeros(2)

    def choose(self, task, options):
        return self._option


class Counting(Policy):
    of_class = 0

    def start(self, scenario, rng):
        self.sent = []

    def choose(self, task, options):
        self.sent.append(task.time_s)
        Counting.of_class += 1
        return 0


class CountingCompiled(CompiledPolicy):
    memory_size = 1

    def choose(self, task, options):
        self.memory[0] += 1
        return 0


class Hearing(BatchedPolicy):
    def start(self, scenario, rng):
        self.told = []

    def choose_many(self, tasks, options):
        self.told += [("choose", number) for number in tasks.id]
        return np.zeros(len(tasks), int)

    def hear(self, outcome):
        self.told.append(("hear", outcome.id))


@pytest.fixture
def mine(tmp_path):
    (folder := tmp_path / "copy (1)").mkdir()
    (folder / "mine.py").write_text(WEIGHTED)
    return f"{folder}/mine.py:Weighted"


def test_arguments_are_read_as_people_type_them():
    called, cases = split_call("a.py:W( .5, {1, -2},mode=fast , on=true, at=[1, 'x)'])")
    assert called == "a.py:W"
    assert [*map(str, cases)] == [
        f"(0.5, {n}, mode='fast', on=True, at=[1, 'x)'])" for n in (1, -2)
    ]


@pytest.mark.parametrize("text", ["(1 2)", "(len('a'))", "(a=1, a=2)", "(**{})", "(1)(2)", "(*[])"])
def test_arguments_are_never_run(text):
    with pytest.raises(InputError, match="cannot be read"):
        split_call(f"a.py:W{text}")


def test_a_policys_arguments_are_given_and_swept(mine):
    policies = [f"{mine}({{0, 1}}, other=3, seen=[])", f"{mine}(0)"]
    study = offramp.compare(plain(), policies, **QUICK)
    assert [(row["policy"], row["edge_pct"], row["local_pct"]) for row in study.results] == [
        ("Weighted(0, other=3, seen=[])", 0, 100),
        ("Weighted(1, other=3, seen=[])", 100, 0),
        ("Weighted(0)", 0, 0),
    ]
    assert not study.failures
    assert offramp.run(plain(), f"{mine}(1)")["policy"] == "Weighted(1)"


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("MINE", r"making Weighted\(\) raised TypeError.*in brackets"),
        ("MINE(1, othr=2)", "unexpected keyword argument 'othr'"),
        ("MINE({0, 1})", "is 2 policies"),
        ("foresight(1)", "foresight takes no arguments"),
        ("random(1)", r"making random\(1\) raised TypeError"),
        (len, "is not a policy"),
        (dict, "dict is not a policy"),
    ],
)
def test_what_is_not_one_policy_is_refused(mine, policy, cause):
    with pytest.raises(InputError, match=cause):
        offramp.run(plain(), policy.replace("MINE", mine) if isinstance(policy, str) else policy)


def test_objects_are_named_by_what_tells_them_apart():
    (named := Fixed(2)).name = "mine"
    study = offramp.compare(plain(), [Fixed, Fixed(np.int64(1)), Fixed(1), named], **QUICK)
    assert study.policies == ["Fixed(option=0)", "Fixed(option=1)", "Fixed(option=1) (2)", "mine"]
    assert offramp.compare(plain(), Fixed(1), **QUICK).policies == ["Fixed"]


def test_a_dict_a_class_and_numpy_numbers_serve(tmp_path):
    table = copy.deepcopy(PLAIN) | {"vehicles": np.int32(1)}
    settings = {
        "edge.cores": np.int64(2),
        "mobility.speeds_kmh": np.array([36]),
        "options": ("edge",),
    }
    result = offramp.run(table, Fixed, settings=settings, seed=np.int64(1), out=tmp_path / "run")
    expected = offramp.run(plain(edge__cores=2, options=["edge"]), "edge", seed=1)
    assert result["delay_counts"] == expected["delay_counts"]
    assert table == PLAIN
    study = offramp.compare(table, "edge", vary={"vehicles": np.arange(1, 3)}, **QUICK)
    assert study.points == [{"vehicles": 1}, {"vehicles": 2}]
    with pytest.raises(InputError, match="Did you mean 'vehicles'"):
        offramp.train(PLAIN | {"vehicle": 1})


def test_what_each_vehicles_copy_recorded_is_read_back():
    aged, policy, compiled = plain(vehicles=3, telemetry_age_s=0.5), Counting(), CountingCompiled()
    for _ in range(2):
        tasks = outcomes_of(aged, policy)
    times_s = {vehicle: tasks.time_s[tasks.vehicle == vehicle].tolist() for vehicle in range(3)}
    counts = [*map(len, times_s.values())]
    assert {vehicle: its.sent for vehicle, its in offramp.copies_of(policy).items()} == times_s
    assert [its.of_class for its in offramp.copies_of(policy).values()] == counts
    offramp.run(aged, compiled)
    assert [its.memory[0] for its in offramp.copies_of(compiled).values()] == counts

    assert pickle.loads(pickle.dumps(policy)).sent == []
    offramp.run(plain(), policy)
    with pytest.raises(InputError, match="it holds what it recorded"):
        offramp.copies_of(policy)


def test_a_batched_policy_hears_each_outcome_once_it_has_happened():
    # The first task ends at 2.15 s, the second at 3.15 s.
    outcomes_of(plain(), policy := Hearing(), at=[1, 2, 3])
    assert " ".join(f"{what} {number}" for what, number in policy.told) == (
        "choose 0 choose 1 hear 0 choose 2 hear 1 hear 2"
    )
    assert not offramp.run(plain(), policy)["warnings"]
    (warning,) = offramp.run(plain(telemetry_age_s=1), policy)["warnings"]
    assert "ahead of the telemetry" in warning


@pytest.mark.parametrize(
    ("settings", "units", "last"),
    [
        ({"edge__choices": 2}, [2, 1], "edge (nearest 2)"),
        ({"edge__choices": 3}, [0, 1, 2], "edge (unit u2)"),
        ({"edge__choices": 3, "edge__order": "nearest"}, [2, 1, 0], "edge (nearest 3)"),
    ],
)
def test_the_edges_options_come_in_the_order_that_their_names_say(tmp_path, settings, units, last):
    choice = {"edge__placement": "choice", "options": ["local", "edge"]}
    scenario = on_trace(tmp_path, {"v": {0: 50, 1: 50}}, [0, 20, 40], **choice, **settings)
    ((_, options),) = shown(scenario, at=[0.5])
    assert [option.unit for option in options[1:]] == units
    assert scenario.option_names[:: len(units)] == ["local", last]


def test_a_sweep_that_changes_the_order_says_so():
    ring = plain(edge__placement="choice", mobility__speeds_kmh=[36] * 3)
    for settings, warned in [({}, True), ({"edge.order": "nearest"}, False)]:
        vary = {"edge.choices": [2, 3]}
        study = offramp.compare(ring, "edge", vary=vary, settings=settings, **QUICK)
        assert any("edge.order" in warning for warning in study.warnings) == warned
    with pytest.raises(InputError, match=r"Set edge\.choices = 3"):
        offramp.load_scenario(ring, {"edge.order": "unit"})


def test_results_show_as_tables_in_which_names_stay_text():
    (policy := Fixed()).name = "<b>$x$"
    study = offramp.compare(plain(), [policy, "cloud-rsu"], vary={"load": [1, 2]}, **QUICK)
    assert isinstance(study, offramp.Comparison)
    assert [line.split()[:2] for line in repr(study).splitlines()[:2]] == [
        ["load", "Policy"],
        ["1", "<b>$x$"],
    ]
    html, alone = study._repr_html_(), offramp.run(plain(), policy)
    assert (html.count("<tr>"), html.count("<img")) == (5, 1)
    assert "<b>" not in html + alone._repr_html_()
    assert re.fullmatch(r"\{'policy': '<b>\$x\$', [^[]*'warnings': \[\], \.\.\.\}", repr(alone))
    assert len(study.figure("cost", "fairness", "tasks").axes) == 3
    with pytest.raises(InputError, match="Did you mean 'delay_s'"):
        study.figure("delays")
