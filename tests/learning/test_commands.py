import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import offramp
from offramp.cli.app import app_of
from offramp.messages.errors import InputError
from offramp.policies.predictors.policy import predictive_policy


def command(*words):
    return CliRunner().invoke(app_of(), list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A log where `near` is quicker for small tasks and `far` for large ones, and its model."""
    folder, random = tmp_path_factory.mktemp("my logs"), np.random.default_rng(0)
    size, route = random.uniform(0, 100, 2000), random.choice(["near", "far"], 2000)
    delay = np.where(route == "near", 10 + 2 * size, 80 + size / 2) * random.lognormal(
        0, 0.03, 2000
    )
    log = pl.DataFrame({"request_id": range(2000), "via": route, "size_kb": size, "took": delay})
    log.write_csv(folder / "log.csv")
    options = ["--route-column", "via", "--delay-column", "took", "--delay-unit", "ms"]
    options += ["--deadline-s", 0.12, "--out", folder / "model", "--json"]
    (folder / "card.json").write_text(command("train", folder / "log.csv", *options).stdout)
    return folder


def test_train_reports_each_route_and_the_columns_it_used(folder):
    card = json.loads((folder / "card.json").read_text())
    assert card["features"] == ["size_kb"]
    assert card["unused_columns"] == {"request_id": "an identifier"}
    assert card["routes"].keys() == {"near", "far"}
    for route in card["routes"].values():
        assert route["auc"] > 0.97
        assert route["log_loss"] < 0.2
        assert route["delay_mae_s"] < 0.006


def test_predict_chooses_for_new_rows_and_marks_those_outside_training(folder):
    (folder / "new.csv").write_text("car,Size (kB)\n007,10\n008,65\n009,900\n")
    result = command("predict", folder / "model", folder / "new.csv", "--out", folder / "out.csv")
    scored = pl.read_csv(folder / "out.csv", schema_overrides={"car": pl.String})
    assert scored["car"].to_list() == ["007", "008", "009"]
    assert scored["predicted_route"].to_list()[:2] == ["near", "far"]
    assert scored["predicted_delay_s_near"][0] == pytest.approx(0.03, rel=0.1)
    assert scored["outside_training"].to_list() == [False, False, True]
    assert "1 of 3 rows lie far outside" in result.stderr


def test_predict_leaves_cells_as_written_and_trusts_no_blank_row(folder, tmp_path):
    rows = ["1E5,1.10,=1+1,1e1", "NA,2.50,-3,"]
    (tmp_path / "new.csv").write_text("\n".join(["car,version,note,size_kb", *rows]))
    scored = offramp.predict(folder / "model", tmp_path / "new.csv", out=tmp_path / "out.csv")
    first, second = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert first.startswith("1E5,1.10,'=1+1,1e1,")
    assert second.startswith("NA,2.50,-3,,")
    assert scored.select("car", "size_kb", "outside_training").rows() == [
        ("1E5", 10, False),
        ("NA", None, True),
    ]


def test_predict_gives_each_route_its_own_column_of_a_feature(folder):
    rows = pl.DataFrame({"size_kb": [50.0], "size_kb_near": [10.0]})
    scored = offramp.predict(folder / "model", rows).row(0, named=True)
    assert scored["predicted_delay_s_near"] == pytest.approx(0.03, rel=0.1)
    assert scored["predicted_delay_s_far"] == pytest.approx(0.105, rel=0.1)


@pytest.mark.parametrize("part", [slice(None), slice(1900, None), slice(None, None, -7)])
def test_test_rows_that_are_training_rows_are_refused(folder, tmp_path, part):
    copy = pl.read_csv(folder / "log.csv")[part].with_columns(request_id=0)
    copy.write_parquet(tmp_path / "copy")
    options = offramp.LogOptions(delay="took", delay_unit="ms")
    with pytest.raises(InputError, match=f"{len(copy):,} of its {len(copy):,} rows are also in"):
        offramp.train(folder / "log.csv", test=tmp_path / "copy", options=options)


def test_coarse_rows_that_meet_by_chance_are_not_refused(tmp_path):
    random = np.random.default_rng(0)
    for name in "ab":
        rows = {"cqi": random.integers(15, size=900), "rtt_ms": random.integers(20, 80, 900)}
        pl.DataFrame(rows).write_csv(tmp_path / name)
    assert offramp.train(tmp_path / "a", test=tmp_path / "b").card["routes"]["all"]["rows"] == 900


def test_predict_scores_each_row_for_its_own_route(folder):
    rows = pl.DataFrame({"route": ["near", "Far", "moon"], "size_kb": [70.0] * 3})
    near, far, moon = offramp.predict(folder / "model", rows)["predicted_success"]
    assert near < 0.1 < 0.6 < far
    assert moon is None


def test_collect_then_train_then_run(tmp_path):
    short = ["--set", "duration_s=40", "--set", "warmup_s=25", "--set", "vehicles=1400"]
    history, model = tmp_path / "history.parquet", tmp_path / "model"
    words = ["collect", "ring-congested", *short, "--episodes", 3, "--out", history, "--json"]
    facts, rows = json.loads(command(*words).stdout), pl.read_parquet(history)
    assert (facts["rows"], facts["runs"]) == (len(rows), 3)
    assert facts["routes"] == dict(rows["route"].value_counts().iter_rows())
    printed = command("train", history, "--out", model).stdout
    assert "Features: work_gi, upload_kb, download_kb, deadline_s, wlan_up_s" in printed
    assert len(offramp.Predictor.load(model).features) == 14
    learned, random = (
        json.loads(command("run", "ring-congested", *short, "--policy", policy, "--json").stdout)
        for policy in (model, "random")
    )
    assert learned["missed_pct"] < random["missed_pct"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["log.csv", "--out", "model"], "already exists"),
        (["log.csv", "--out", "log.csv", "--force"], "is an input"),
        (["log.csv", "--test", "log.csv"], "given twice"),
        (["log.csv", "--vary", "load=1,2"], "need a scenario"),
        (["log.csv", "--model", "dqn"], "dqn needs a scenario"),
        (["log.csv", "--model", "dnmet"], "Did you mean 'dmnet'"),
        (["ring", "--deadline-s", "1"], "are for tables"),
        (["ring", "log.csv"], "give it alone"),
        (["ring", "--rounds", "-1"], "number of rounds"),
        (["rign"], "Did you mean 'ring'"),
    ],
)
def test_train_refuses_what_does_not_fit_and_writes_nothing(folder, monkeypatch, words, cause):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=cause):
        command("train", "--out", "another", *words)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_dmnet_predicts_late_replies_on_unseen_5g_drives(public_data):
    train, test = (public_data / "5g-delay" / name for name in ("train.csv", "test.csv"))
    predictor = offramp.train(train, test=test, options=offramp.LogOptions(deadline_s=0.03))
    assert predictor.card["routes"]["all"]["auc"] >= 0.96


def test_a_student_from_the_simulator_decides_inside_the_loop(tmp_path):
    world = ["ring-congested", "--set", "duration_s=25", "--set", "warmup_s=15"]
    sizes = ["--rounds", 1, "--episodes", 2, "--set", "vehicles=1400", "--param", "landmarks=20"]
    file = tmp_path / "student"
    result = command("train", *world, *sizes, "--model", "svm", "--distil", "--out", file)
    assert "Its teacher, svm" in result.stdout
    policy = predictive_policy(offramp.Predictor.load(file))
    assert isinstance(policy, offramp.CompiledPolicy)
    settings = {"vehicles": 1400, "duration_s": 25, "warmup_s": 15}
    missed = [
        offramp.run(world[0], one, settings=settings)["missed_pct"] for one in (file, "random")
    ]
    assert missed[0] < missed[1] / 2


def test_only_a_predictor_can_be_distilled():
    with pytest.raises(InputError, match=r"foresight takes no .* --distil"):
        offramp.train("ring", "foresight", distil=True)
