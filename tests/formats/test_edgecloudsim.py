import pytest

from offramp.commands.imports import import_edgecloudsim
from offramp.messages.errors import InputError
from offramp.scenario.loader import load_scenario

PROPERTIES = """# ours
simulation_time = 2
warm_up_period: 0.5
max_number_of_mobile_devices=30
wan_propogation_delay=0.2
gsm_propagation_delay=0.3
lan_internal_delay=0.02
wlan_bandwidth=11
man_bandwidth=900
wan_bandwidth=45
gsm_bandwidth=25
number_of_host_on_cloud_datacenter=2
number_of_vm_on_cloud_host=3
core_for_cloud_vm=4
mips_for_cloud_vm=50000
drones=4
"""
VALUES = {
    "usage_percentage": 100,
    "max_delay_requirement": 0.7,
    "poisson_interarrival": 4,
    "active_period": 50,
    "idle_period": 5,
    "data_upload": 30,
    "data_download": 10,
    "task_length": 2500,
    "required_core": 1,
    "vm_utilization_on_edge": 7,
    "vm_utilization_on_cloud": 2,
}
ELEMENTS = "".join(f"<{key}>{value}</{key}>" for key, value in VALUES.items())
APPLICATIONS = f'<applications><application name="MAPS">{ELEMENTS}</application></applications>'
VM = "<VM><core>2</core><mips>8000</mips></VM>"
SITES = "".join(
    f"<datacenter><location><x_pos>{x}</x_pos><attractiveness>{level}</attractiveness></location>"
    f"<hosts><host><core>64</core><VMs>{VM * vms}</VMs></host></hosts></datacenter>"
    for x, level, vms in [(150, 0, 2), (450, 2, 2), (750, 1, 1)]
)


@pytest.fixture
def folder(write):
    def folder(old="", new=""):
        write(PROPERTIES.replace(old, new, 1), "in/default_config.properties")
        write(APPLICATIONS.replace(old, new, 1), "in/applications.xml")
        devices = f"<edge_devices>{SITES}</edge_devices>".replace(old, new, 1)
        return write(devices, "in/edge_devices.xml").parent

    return folder


def test_the_cloud_servers_that_its_round_robin_skips_are_noted(folder, tmp_path):
    notes = import_edgecloudsim(folder("cloud_host=3", "cloud_host=20"), tmp_path / "a.toml").notes
    assert any("reaches only 20 of their 40 VMs" in note for note in notes)


def test_every_value_arrives_in_our_units(folder, tmp_path):
    imported = import_edgecloudsim(folder(), tmp_path / "a.toml")
    world = load_scenario(tmp_path / "a.toml")
    assert (world.vehicles, world.duration_s, world.warmup_s) == (30, 120, 30)
    assert (world.mobility.segment_m, world.mobility.speeds_kmh) == (300, [20, 60, 40])
    assert (world.edge.servers, world.edge.cores, world.edge.core_gips) == (2, 2, 8)
    assert [(site.x_m, site.servers) for site in world.sites] == [
        (150, None),
        (450, None),
        (750, 1),
    ]
    assert (world.cloud.servers, world.cloud.cores, world.cloud.core_gips) == (6, 4, 50)
    links = [getattr(world.links, name) for name in ("wlan", "backhaul", "wan", "cell")]
    assert [link.bandwidth_mbps for link in links] == [11, 900, 45, 25]
    assert [link.propagation_s for link in links] == [0, 0.02, 0.2, 0.3]
    assert world.applications["maps"].model_dump(exclude_none=True) == (
        {"share_pct": 100, "interval_s": 4, "active_s": 50, "idle_s": 5}
        | {"upload_kb": 30, "download_kb": 10, "work_gi": 2.5, "deadline_s": 0.7}
        | {"edge_hold_pct": 7, "cloud_hold_pct": 2}
    )
    notes = "\n".join(imported.notes)
    assert "read wan_propogation_delay as wan_propagation_delay" in notes
    assert "not used: drones." in notes


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<required_core>1", "<required_core>2", "required_core must be 1"),
        ("drones=4", "simulation_scenarios=TWO_TIER", "another example's mobility"),
        ("<mips>8000", "<mips>9000", "all its VMs the same core and mips"),
        ("<attractiveness>2", "<attractiveness>5", "attractiveness is 5"),
        ("percentage>100", "percentage>90", "adds up to 90"),
        ("wan_bandwidth=45", "wan_bandwidth=-1", "wan_bandwidth is '-1'"),
        ("simulation_time = 2", "simulation_time=NaN", "simulation_time is 'NaN'"),
        ("man_bandwidth", "mann_bandwidth", "man_bandwidth is missing"),
        ("</edge_devices>", "", "cut short"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(folder, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        import_edgecloudsim(folder(old, new), tmp_path / "a.toml")
    assert not (tmp_path / "a.toml").exists()


def test_the_stock_files_are_the_congested_preset(public_data, tmp_path):
    import_edgecloudsim(public_data / "edgecloudsim/stock", tmp_path / "ring-congested.toml")
    imported = load_scenario(tmp_path / "ring-congested.toml", {"duration_s": 600})
    assert imported == load_scenario("ring-congested")


def test_public_forks(public_data, tmp_path):
    imported = import_edgecloudsim(public_data / "edgecloudsim/fork-extra-keys", tmp_path / "a")
    assert imported.scenario.duration_s == 600
    assert any("vm_utilization_on_drone" in note for note in imported.notes)
    with pytest.raises(InputError, match=r"(?s)x_pos is missing.*max_delay_requirement is missing"):
        import_edgecloudsim(public_data / "edgecloudsim/fork-no-positions", tmp_path / "b")
