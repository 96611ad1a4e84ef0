"""802.11p uploads against ns-3.37's, on the same arrivals."""

import numpy as np
import polars as pl
import pytest
from worlds import outcomes_of, plain

from offramp.policies.rules import Constant


def uploads_s(phy_mbps, vehicles, times_s, senders, size_kb):
    scenario = plain(
        vehicles=vehicles,
        duration_s=float(max(times_s)) + 1,
        links__max_backlog_s=1000,
        links__wlan={"bandwidth_mbps": phy_mbps, "access": "802.11p"},
        app__upload_kb=size_kb,
        app__download_kb=0,
        app__work_gi=0,
    )
    return outcomes_of(scenario, Constant("edge"), at=times_s, vehicle=senders).delay_s


def errors(folder):
    """For each case, its row and the relative errors of the median and the 95th percentile."""
    tasks = pl.read_csv(folder / "ns3-tasks.csv").sort("arrival_s")
    for case in pl.read_csv(folder / "ns3-transfers.csv").rows(named=True):
        _, times_s, senders, theirs_s = tasks.filter(case=case["case"]).get_columns()
        ours_s = uploads_s(
            case["phy_mbps"], case["vehicles"], times_s, senders, case["size_bytes"] / 1000
        )
        yield case, abs(np.quantile(ours_s, [0.5, 0.95]) / np.quantile(theirs_s, [0.5, 0.95]) - 1)


def test_uploads_under_load(public_data):
    for case, (median, p95) in errors(public_data / "radio"):
        allowed = (
            (0.02, 0.1) if case["load"] < 0.5 else (0.15, 0.2 + 0.25 * (case["vehicles"] > 20))
        )
        assert median <= allowed[0], case
        assert p95 <= allowed[1], case


def test_saturated_goodput(public_data):
    runs = pl.read_csv(public_data / "radio" / "ns3-saturated.csv").filter(layout="equal power")
    for run in runs.rows(named=True):
        senders = run["vehicles"]
        took_s = uploads_s(run["phy_mbps"], senders, [0] * senders, range(senders), 1000).max()
        assert 8 * senders / took_s == pytest.approx(run["goodput_mbps"], rel=0.05), run
