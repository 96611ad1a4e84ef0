import pytest
from worlds import on_trace, plain

from offramp import InputError, load_scenario
from offramp.scenario.loader import PRESETS
from offramp.scenario.writer import scenario_toml


def saved(scenario, folder):
    folder.mkdir(exist_ok=True)
    (folder / "s.toml").write_text(scenario_toml(scenario, folder), encoding="utf-8")
    return folder / "s.toml"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_survives_being_written(preset, tmp_path):
    assert load_scenario(saved(load_scenario(preset), tmp_path)) == load_scenario(preset)


def test_awkward_names_survive_being_written(tmp_path):
    name = 'a "b" # [c]\n.\\é'
    scenario = plain(
        name=name,
        applications={name: plain().applications["only"].model_dump()},
        rsus__sites=[{"id": name, "x_m": 1, "y_m": 2}],
        changes=[{"kind": "outage", "rsu": name, "at_s": 1}],
    )
    assert load_scenario(saved(scenario, tmp_path)) == scenario


def test_a_path_is_relative_to_the_file(tmp_path):
    path = saved(on_trace(tmp_path, {"car": {0: 0, 1: 1}}, [0]), tmp_path / "sub")
    assert '"../trace.xml"' in path.read_text()
    assert load_scenario(path).mobility.file.resolve() == tmp_path / "trace.xml"


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = saved(plain(), tmp_path)
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_scenario(path) == plain()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"vehicles = ", "not valid TOML"),
        (b"format_version = 2", "newer"),
        (b"", "duration_s is missing"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        ("vehicles = 1".encode("utf-16"), "not UTF-8"),
    ],
    ids=["cut short", "newer", "empty", "nested", "UTF-16"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, said):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.toml.*{said}"):
        load_scenario(tmp_path / "bad.toml")


def test_setting_another_kind_drops_the_keys_of_the_old_one():
    workload = plain(workload__cycle_s=5, workload__kind="crowd").workload
    assert (workload.kind, workload.cycle_s) == ("crowd", 5)
