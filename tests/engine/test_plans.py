"""The engine runs rows. What no preset has can be had by changing them, and by nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from worlds import outcomes_of, plain

from offramp.engine.wiring import layout_of
from offramp.models.topology import Discipline
from offramp.policies.rules import Constant


def with_uplink(scenario, **changes):
    layout = layout_of(scenario)
    resources = dict(layout.topology.resources)
    resources["wlan.uplink"] = replace(resources["wlan.uplink"], **changes)
    return replace(layout, topology=replace(layout.topology, resources=resources))


def test_a_radio_can_share_its_airtime_as_a_processor_shares_cycles():
    scenario = plain(app__work_gi=0, app__download_kb=0)
    layout = with_uplink(scenario, discipline=Discipline.SHARED, propagation_s=0.01)
    # The first has 0.05 s of airtime left when the second starts, with 0.02 s of its own.
    tasks = outcomes_of(
        scenario, Constant("edge"), at=[1, 1.05], upload_kb=[100, 20], layout=layout
    )
    assert tasks.delay_s == pytest.approx([0.12 + 0.01, 0.04 + 0.01])
    assert tasks.transmission_s == pytest.approx([0.1, 0.02])
    assert tasks.transmission_wait_s == pytest.approx([0.02, 0.02])


def test_a_radio_can_have_several_channels():
    scenario = plain(app__work_gi=0, app__download_kb=0)
    layout = with_uplink(scenario, discipline=Discipline.FIFO, slots=2)
    tasks = outcomes_of(scenario, Constant("edge"), at=[1, 1, 1], layout=layout)
    assert tasks.delay_s == pytest.approx([0.1, 0.1, 0.2])


def test_each_of_ten_thousand_changes_holds_for_its_own_time():
    factors = 1 + np.arange(10_000) % 7
    changes = [
        {"kind": "bandwidth", "link": "cell", "factor": float(factor), "at_s": n, "until_s": n + 1}
        for n, factor in enumerate(factors)
    ]
    scenario = plain(duration_s=10_000, changes=changes, app__download_kb=0)
    tasks = outcomes_of(scenario, Constant("cloud-cell"), at=np.arange(10_000) + 0.1)
    np.testing.assert_allclose(tasks.transmission_s, 0.2 / factors)
