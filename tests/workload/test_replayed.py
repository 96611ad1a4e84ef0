import numpy as np
import pytest
from worlds import on_trace

from offramp.arrays.streams import FIRST_TRAINING_SEED
from offramp.mobility.traffic import build_traffic
from offramp.workload.kinds import build_workload


def test_training_meets_tasks_like_the_tables_and_none_of_its_rows(tmp_path):
    # Bursts of ten tasks. Car a sends all until it leaves, and nobody drives from 25 s to 30 s.
    rng = np.random.default_rng(0)
    times_s = np.repeat(np.r_[rng.uniform(0, 25, 250), rng.uniform(30, 50, 200)], 10)
    rows = "".join(f"{t},{'a' if t < 25 else 'b'},{rng.uniform(1, 9)}\n" for t in times_s)
    (tmp_path / "tasks.csv").write_text("time_s,vehicle,work_gi\n" + rows)
    spans = {"a": range(26), "idle": range(26), "b": range(30, 51)}
    paths = {name: dict.fromkeys(span, 0) for name, span in spans.items()}
    scenario = on_trace(
        tmp_path, paths, [0], workload={"kind": "table", "file": tmp_path / "tasks.csv"}
    )

    def tasks(seed):
        workload = build_workload(scenario, build_traffic(scenario, seed), seed)
        return np.concatenate([workload.block(number) for number in range(3)])

    scored, training = tasks(0), tasks(FIRST_TRAINING_SEED)
    assert scored["time_s"] == pytest.approx(np.sort(times_s))
    for key in ("time_s", "work_gi"):
        assert not set(scored[key]) & set(training[key])
    assert len(training) == pytest.approx(len(scored), rel=0.2)
    assert training["work_gi"].mean() == pytest.approx(scored["work_gi"].mean(), rel=0.05)
    assert set(np.unique(training["time_s"], return_counts=True)[1]) == {10}
    assert (np.diff(training["time_s"]) >= 0).all()
    assert set(training["vehicle"][training["time_s"] < 20]) == {scored["vehicle"][0]}
    assert set(training["vehicle"][training["time_s"] > 26]) == {scored["vehicle"][-1]}
