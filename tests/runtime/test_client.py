import asyncio
import gc
import math
import random
import subprocess
import sys
import threading
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runtime import untrained
from worlds import plain

from offramp.messages.errors import InputError
from offramp.models.file import write_model
from offramp.models.observation import Route
from offramp.runtime import Broadcast, Client, LinkState, ServerState, Unit, UnitState, ledger

IDLE = Broadcast(
    vehicles=1,
    recent_tasks={},
    wan=LinkState(),
    cell=LinkState(),
    edge=ServerState(),
    cloud=ServerState(),
    units={0: UnitState()},
)
#: In the plain world with no other traffic, this is quickest: 0.525 s against 0.8, 1.15 and 1.25.
QUICKEST = "cloud-rsu"


@pytest.fixture
def listener(clock):
    """A client that needs telemetry, and with it always works on board."""
    return Client(untrained.always(plain(telemetry_age_s=0.4), Route.LOCAL, "wait"), clock=clock)


def test_deciding_loads_neither_jax_nor_numba(model, tmp_path):
    write_model(model, tmp_path / "model")
    script = (
        "import sys; from offramp.runtime import Client;"
        "print(Client(sys.argv[1]).choose().trouble,"
        " *{'jax', 'numba', 'scipy', 'polars', 'sklearn'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model"]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["None"]


def test_own_measurements_by_hand(model, clock):
    client, others = Client(model, clock=clock), ["edge", "cloud-rsu", "local"]
    quick, refused, _ = (client.choose(without=others) for _ in range(3))
    clock.now_s += 0.5
    client.report(quick)
    client.report(refused, failed=True)  # counts as having waited for its whole deadline
    seen = client.choose(without=others).options[2]
    assert (quick.success, quick.delay_s, refused.success) == (True, 0.5, False)
    assert seen.own_in_flight == 1
    assert seen.own_recent_sends == pytest.approx(3 * math.exp(-0.5 / 2))
    assert seen.own_missed_share == pytest.approx(1 / 2.5)
    assert seen.own_delay_s == pytest.approx((0.5 + 2) / 2.5)


def test_a_block_reports_how_it_ended(model, clock):
    client = Client(model, clock=clock)
    with client.choose() as late:
        clock.now_s += 3
    with pytest.raises(TimeoutError), client.choose() as failed:
        raise TimeoutError
    with client.choose() as timed_by_caller:
        client.report(timed_by_caller, delay_s=0.2)
    assert (late.success, late.delay_s) == (False, 3)
    assert not failed.success
    assert math.isnan(failed.delay_s)
    assert client.counters == Counter(sent=3, on_time=1, missed=2)


def test_coverage_masks_options_and_names_the_unit(model):
    client = Client(model, explore=1)
    assert {client.choose(units=[]).option for _ in range(60)} == {"cloud-cell", "local"}
    assert client.choose(units=[Unit(4, 90), Unit(7, 30)], without=client.options[1:]).unit == 7
    with client.choose(units=[], without=["cloud-cell", "local"]) as stranded:
        assert (stranded.option, stranded.route, stranded.unit) == (None, None, None)
    assert client.counters == Counter(sent=61, in_flight=61, no_option=1)


def test_missing_and_stale_telemetry_lead_to_the_safe_choice(listener, clock, caplog):
    unheard = listener.choose()
    listener.hear(IDLE)
    clock.now_s += 1.49
    fresh, elsewhere = listener.choose(), listener.choose(units=[Unit(5)])
    clock.now_s += 0.02
    stale = listener.choose()
    assert [(one.option, one.trouble) for one in (unheard, fresh, elsewhere, stale)] == [
        (QUICKEST, "missing_telemetry"),
        ("local", None),
        (QUICKEST, "missing_telemetry"),
        (QUICKEST, "stale_telemetry"),
    ]
    assert listener.counters >= Counter(safe_choices=3, missing_telemetry=2, stale_telemetry=1)
    assert len(caplog.records) == 2


@pytest.mark.parametrize(
    "message",
    [
        {"vehicles": math.nan},
        {"cloud": {"utilisation_pct": math.inf}},
        {"wan": {"uplink": {"wait_s": -1}}},
        Broadcast(edge=ServerState(work_share=math.nan)),
        b'{"vehicles": 3',
        None,
    ],
)
def test_bad_telemetry_is_counted_and_the_last_good_stays(listener, message):
    assert listener.hear(IDLE)
    assert not listener.hear(message)
    assert listener.choose().trouble is None
    assert listener.counters["bad_telemetry"] == 1


def test_a_model_needs_only_the_telemetry_that_it_weighs():
    priced = Client(untrained.always(plain(), Route.LOCAL, "forecast_price"))
    priced.hear(IDLE)
    assert priced.choose().trouble == "missing_telemetry"
    priced.hear({"units": {0: {"price_s": 0.01}}})
    assert priced.choose().trouble is None


def test_an_overtaken_broadcast_is_not_news(listener):
    listener.hear('{"vehicles": 7, "age_s": 0.1}')
    listener.hear('{"vehicles": 5, "age_s": 0.3}')
    assert listener.choose().task.vehicles == 7


def test_the_safe_choice_leaves_a_failing_option_and_returns(listener, clock):
    listener.report(listener.choose(), failed=True)
    assert listener.choose().option == "cloud-cell"
    clock.now_s += 9
    assert listener.choose().option == QUICKEST


def test_a_named_fallback_is_taken_while_it_is_available():
    client = Client(untrained.foresight(plain()), fallback="edge")
    assert [client.choose(units=units).option for units in (None, [])] == ["edge", "cloud-cell"]


JUNK = st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.lists(st.floats())
UNITS = JUNK | st.lists(st.builds(Unit, JUNK, JUNK, JUNK), max_size=2)


@given(JUNK, st.lists(JUNK, min_size=4, max_size=4), UNITS, JUNK, JUNK)
def test_nothing_on_the_decision_path_raises(model, name, sizes, units, without, other):
    client = Client(model, explore=0.1)
    task = dict(zip(["upload_kb", "download_kb", "work_gi", "deadline_s"], sizes, strict=True))
    for application in (name, None):
        decision = client.choose(application, **task, units=units, without=without, features=other)
        assert sum(decision.probabilities.values()) == pytest.approx(1)
        client.report(decision, delay_s=other)
    client.report(other)
    client.hear(other)
    assert client.choose().trouble is None
    assert client.counters["in_flight"] == 1


def test_a_unit_with_a_negative_number_is_left_out(model):
    client = Client(model)
    options = client.choose(units=[Unit(-1), Unit(2, distance_m=9)]).options
    assert (options[0].unit, client.counters["bad_requests"]) == (2, 1)


@pytest.mark.parametrize(
    "task", [{"work_gi": math.nan}, {"deadline_s": 0}, {"upload_kb": -1}, {"application": "onyl"}]
)
def test_a_bad_request_gets_the_safe_choice(model, task):
    client = Client(model, fallback="local")
    decision = client.choose(**task)
    assert (decision.option, decision.trouble) == ("local", "bad_requests")


def test_a_model_that_raises_is_counted(model, monkeypatch):
    client = Client(model)
    monkeypatch.setattr("offramp.runtime.foresight.inputs", lambda *_: 1 / 0)
    assert client.choose().option == QUICKEST
    assert client.counters["model_errors"] == 1


def test_an_outcome_counts_once_however_often_it_is_reported(model, clock):
    client = Client(model, clock=clock)
    twice, never = client.choose(), client.choose()
    client.report(twice)
    client.report(twice, failed=True)
    client.report(Client(model).choose())
    clock.now_s += 10.1
    assert sum(option.own_in_flight for option in client.choose().options) == 0
    client.report(never)
    assert (twice.success, never.success) == (True, False)
    assert client.counters == Counter(
        sent=3, on_time=1, missed=1, in_flight=1, ignored_reports=3, never_reported=1
    )


def test_memory_is_bounded_when_nothing_is_reported(model, clock, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_IN_FLIGHT", 50)
    client, held = Client(model, clock=clock), []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(400):
            client.choose()
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < 1.2 * held[0]
    assert client.counters["in_flight"] == 50


def test_exploration_has_the_chances_that_it_states():
    sure = untrained.always(plain(observations="client"), Route.LOCAL)
    client = Client(sure, explore=0.3, draw=random.Random(0).random)
    made = [client.choose(without="edge") for _ in range(2000)]
    chances = {"edge": 0, "cloud-rsu": 0.1, "cloud-cell": 0.1, "local": 0.8}
    taken = Counter(decision.option for decision in made)
    assert made[0].probabilities == pytest.approx(chances)
    assert {name: taken[name] / 2000 for name in chances} == pytest.approx(chances, abs=0.025)


def test_threads_lose_no_decision_while_models_are_swapped():
    world = plain(observations="client", options=["edge", "local"])
    other_world = plain(observations="client", options=["cloud-cell", "cloud-rsu", "local"])
    models = [untrained.always(world, Route.EDGE), untrained.always(other_world, Route.CLOUD_RSU)]
    client = Client(models[0])

    def work(number):
        if number % 20 == 0:
            client.swap(models[number // 20 % 2])
        with client.choose() as decision:
            return decision.route

    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as threads:
            routes = set(threads.map(work, range(3000)))
    finally:
        sys.setswitchinterval(usual_s)
    assert routes == {"edge", "cloud-rsu"}
    assert client.counters == Counter(sent=3000, on_time=3000, swaps=150)
    assert sum(option.own_in_flight for option in client.choose().options) == 0


def test_decisions_go_on_while_a_model_loads(model):
    client, loading, decided = Client(model), threading.Event(), threading.Event()

    class SlowPath:
        def __fspath__(self):
            loading.set()
            assert decided.wait(30)
            return "no such model"

    with ThreadPoolExecutor(1) as threads:
        swapping = threads.submit(client.swap, SlowPath())
        assert loading.wait(30)
        assert client.choose().trouble is None
        decided.set()
        with pytest.raises(InputError, match="no such model file"):
            swapping.result()
    assert client.model is model


def test_coroutines_share_a_client_and_a_cancelled_task_is_a_miss(model):
    client = Client(model)

    async def offload(wait_s):
        with client.choose():
            await asyncio.sleep(wait_s)

    async def main():
        stuck = asyncio.create_task(offload(60))
        await asyncio.gather(*(offload(0) for _ in range(50)))
        stuck.cancel()

    asyncio.run(main())
    assert client.counters == Counter(sent=51, on_time=50, missed=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"explore": 5}, "share from 0 to 1"),
        ({"fallback": "cloud_cell"}, "Did you mean 'cloud-cell'"),
        ({"stale_after_s": math.nan}, "stale_after_s is nan"),
    ],
)
def test_bad_settings_are_refused_at_once(model, settings, message):
    with pytest.raises(InputError, match=message):
        Client(model, **settings)


def test_a_clock_that_steps_back_hides_neither_staleness_nor_news(listener, clock):
    listener.hear(IDLE)
    under_way = listener.choose()
    clock.now_s -= 3600
    assert listener.choose().trouble == "stale_telemetry"
    listener.hear(IDLE)
    clock.now_s += 1
    assert listener.choose().trouble is None
    listener.report(under_way)
    clock.now_s += 1
    assert listener.choose().trouble == "stale_telemetry"
    assert (under_way.delay_s, listener.counters["clock_steps"]) == (1, 1)


def test_arrays_never_raise(model):
    client = Client(model, explore=1)
    assert client.choose(without=np.array(client.options[:3])).option == "local"
    assert client.choose(without=np.array("local")).probabilities["local"] == 0
    assert client.choose(without=np.array([])).trouble is None
    assert not client.counters["bad_requests"]
    assert client.choose(upload_kb=np.array([1.0, 2.0])).trouble == "bad_requests"
    client.report(client.choose(upload_kb=np.array([1.0])), delay_s=np.array([1.0]))
    assert client.counters["on_time"] == 1
