"""The three configuration files of EdgeCloudSim's vehicular example, as a scenario."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from offramp.formats.streams.opening import open_bytes, open_text
from offramp.formats.streams.xml import read_tree
from offramp.messages.errors import InputError
from offramp.scenario.loader import load_scenario, validate_scenario
from offramp.scenario.schema import Scenario

MAX_FILE_BYTES = 20_000_000
_MOST_SERVERS = 100_000  # a scenario refuses more
_FILES = ("default_config.properties", "applications.xml", "edge_devices.xml")
_SPEEDS_KMH = {0: 20.0, 1: 40.0, 2: 60.0}  # by attractiveness
_OTHER_EXAMPLES = re.compile(
    r"\b(?:SINGLE_TIER|TWO_TIER\w*|(?:DEFAULT|MOBILE_PROCESSING)_SCENARIO)"
)


@dataclass
class _Settings:
    """One group of keys and values, which remembers those that were never asked for."""

    file: str
    place: str
    unread: dict[str, str]
    #: Faults are gathered, to be reported at once.
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fault(self, cause: str) -> None:
        self.faults.append(self.place + cause)

    def number(self, key: str, *, zero_ok: bool = False, whole: bool = False) -> Any:
        """A positive number. After a fault it is 1, so that reading can go on."""
        if (text := self.unread.pop(key, None)) is None:
            self.fault(f"{key} is missing")
            return 1
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if 0 <= value < math.inf and (value or zero_ok) and not (whole and value % 1):
            return int(value) if whole else value
        need = f"a {'whole ' * whole}number {'of 0 or more' if zero_ok else 'above 0'}"
        self.fault(f"{key} is {text.strip()[:40]!r}, and must be {need}")
        return 1


def read_edgecloudsim(folder: Path, name: str) -> tuple[Scenario, list[str]]:
    """The scenario that a folder describes, and notes on what was corrected or not used."""
    properties, applications, devices = _find_files(folder)
    config = _read_properties(properties)
    sites = [
        [_values(devices, element) for element in (site, *site.iter("VM"))]
        for site in _elements(devices, "datacenter")
    ]
    kinds = [_values(applications, element) for element in _elements(applications, "application")]
    table = {"name": name, **_sites(sites), "applications": _applications(kinds), **_world(config)}
    # The example fixes these rules in its code.
    table["workload"] = load_scenario("ring-congested").workload.model_dump()

    faults, notes = "", []
    for groups in [config], list(chain(*sites)), kinds:
        if causes := list(dict.fromkeys(cause for group in groups for cause in group.faults)):
            faults += f"\n  {groups[0].file}: {'; '.join(causes[:4])}."
        notes += [f"{group.file}: {note}" for group in groups for note in group.notes]
        if unused := dict.fromkeys(key for group in groups for key in group.unread):
            notes.append(f"{groups[0].file}: not used: {', '.join(unused)}.")
    if faults:
        raise InputError(
            f"{folder} cannot be imported. Only the vehicular example (sample_app5) can be, with "
            f"these put right:{faults}"
        )
    return validate_scenario(table, str(folder)), notes


def _find_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds {', '.join(_FILES)}.")
    if not (folder / _FILES[1]).exists() and (folder / "config").is_dir():
        folder /= "config"
    paths = [folder / name for name in _FILES]
    if len(renamed := list(folder.glob("*.properties"))) == 1:
        paths[0] = renamed[0]
    for path in paths:
        with open_bytes(path) as stream:
            if len(stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                raise InputError(
                    f"{path} is over {MAX_FILE_BYTES // 10**6} MB, which is the limit."
                )
    return paths


def _read_properties(path: Path) -> _Settings:
    with open_text(path, errors="replace") as file:  # Java writes comments in Latin-1
        text = re.sub(r"\\\n[ \t]*", "", file.read())
    pairs = re.findall(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*)$", text, re.MULTILINE)
    uses = Counter(key for key, _ in pairs).items()
    notes = [f"{key} is set {count} times. The last one holds." for key, count in uses if count > 1]
    return _Settings(path.name, "", dict(pairs), notes=notes)


def _elements(path: Path, tag: str) -> list[Element]:
    if not (found := list(read_tree(path).iter(tag))):
        raise InputError(f"{path} has no <{tag}> element.")
    return found


def _values(path: Path, element: Element) -> _Settings:
    """All that an element holds, but for its VMs."""
    values = {"name": element.attrib["name"]} if "name" in element.attrib else {}

    def gather(parent: Element) -> None:
        for child in (child for child in parent if child.tag != "VM"):
            if child.text and child.text.strip():
                # A host's own core and mips are not those of its VMs, and have no effect.
                values["host/" * (parent.tag == "host") + child.tag] = child.text
            gather(child)

    gather(element)
    return _Settings(path.name, f"<{element.tag}> ", values)


def _applications(kinds: list[_Settings]) -> dict[str, Any]:
    applications: dict[str, Any] = {}
    for number, values in enumerate(kinds, 1):
        name = values.unread.pop("name", f"application_{number}").strip().lower()
        if name in applications:
            values.fault(f"name {name!r} is used twice")
        if values.number("required_core", whole=True) != 1:
            values.fault("required_core must be 1, as a task runs on one core")
        applications[name] = {
            "share_pct": values.number("usage_percentage", zero_ok=True),
            "interval_s": values.number("poisson_interarrival"),
            "upload_kb": values.number("data_upload", zero_ok=True),
            "download_kb": values.number("data_download", zero_ok=True),
            "work_gi": values.number("task_length", zero_ok=True) / 1000,
            "deadline_s": values.number("max_delay_requirement"),
            "edge_hold_pct": values.number("vm_utilization_on_edge", zero_ok=True),
            "cloud_hold_pct": values.number("vm_utilization_on_cloud", zero_ok=True),
            "active_s": values.number("active_period"),
            "idle_s": values.number("idle_period", zero_ok=True),
        }
    total_pct = sum(application["share_pct"] for application in applications.values())
    if not math.isclose(total_pct, 100, abs_tol=0.011):
        values.fault(f"usage_percentage adds up to {total_pct:g}, and must add up to 100")
    return applications


def _sites(datacenters: list[list[_Settings]]) -> dict[str, Any]:
    """Each is a site's own values, and then those of its VMs."""
    places_m, speeds_kmh, equipment = [], [], []
    for site, *machines in datacenters:
        places_m.append(site.number("x_pos"))
        attractiveness = site.number("attractiveness", zero_ok=True, whole=True)
        if attractiveness not in _SPEEDS_KMH:
            site.fault(f"attractiveness is {attractiveness}, and must be 0, 1 or 2")
        speeds_kmh.append(_SPEEDS_KMH.get(attractiveness))
        kinds = {(vm.number("core", whole=True), vm.number("mips") / 1000) for vm in machines}
        if len(kinds) != 1:
            site.fault("must have at least one VM, and all its VMs the same core and mips")
        cores, core_gips = min(kinds, default=(1, 1))
        equipment.append({"servers": len(machines), "cores": cores, "core_gips": core_gips})

    segment_m = 2 * places_m[0]
    middles_m = [(n + 0.5) * segment_m for n in range(len(places_m))]
    if any(abs(given - middle) > 1 for given, middle in zip(places_m, middles_m, strict=True)):
        site.notes.append(
            "as in EdgeCloudSim, only the first x_pos counts. "
            f"The sites stand in order, {segment_m:g} m apart."
        )
    usual = dict(Counter(tuple(own.items()) for own in equipment).most_common(1)[0][0])
    unusual = [{key: own[key] for key in own if own[key] != usual[key]} for own in equipment]
    sites = [{"id": str(n), "x_m": middles_m[n], "y_m": 0.0} | own for n, own in enumerate(unusual)]
    return {
        "mobility": {"kind": "ring", "segment_m": segment_m, "speeds_kmh": speeds_kmh},
        "edge": {"placement": "pool", **usual},
        "rsus": {"range_m": segment_m / 2, "sites": sites if any(unusual) else []},
    }


def _world(config: _Settings) -> dict[str, Any]:
    if other := _OTHER_EXAMPLES.search(config.unread.get("simulation_scenarios", "")):
        config.fault(
            f"simulation_scenarios is {other[0]}, another example's mobility and network model"
        )
    hosts = config.number("number_of_host_on_cloud_datacenter", whole=True)
    per_host = config.number("number_of_vm_on_cloud_host", whole=True)
    servers = hosts * per_host
    turns = range(servers if servers <= _MOST_SERVERS else 0)
    if 0 < (reached := len({(n // hosts % hosts, n % per_host) for n in turns})) < servers:
        config.notes.append(
            f"with {hosts} cloud hosts, EdgeCloudSim's round robin reaches only {reached} of their "
            f"{servers} VMs. offramp uses all. To match its results, set cloud.servers={reached}."
        )
    links = {
        ours: {"bandwidth_mbps": config.number(f"{theirs}_bandwidth"), "propagation_s": delay_s}
        for ours, theirs, delay_s in (
            ("wlan", "wlan", 0.0),
            ("backhaul", "man", config.number("lan_internal_delay", zero_ok=True)),
            ("wan", "wan", _propagation_s(config, "wan")),
            ("cell", "gsm", _propagation_s(config, "gsm")),
        )
    }
    return {
        "vehicles": config.number("max_number_of_mobile_devices", whole=True),
        "duration_s": 60 * config.number("simulation_time"),
        "warmup_s": 60 * config.number("warm_up_period", zero_ok=True),
        "links": {"model": "windowed", **links},
        "cloud": {
            "servers": servers,
            "cores": config.number("core_for_cloud_vm", whole=True),
            "core_gips": config.number("mips_for_cloud_vm") / 1000,
        },
    }


def _propagation_s(config: _Settings, link: str) -> float:
    key, misspelt = f"{link}_propagation_delay", f"{link}_propogation_delay"
    if key in config.unread:
        return config.number(key, zero_ok=True)
    if misspelt not in config.unread:
        config.notes.append(f"{key} is missing, so it is 0, as in EdgeCloudSim.")
        return 0.0
    config.notes.append(f"read {misspelt} as {key}. EdgeCloudSim ignores that spelling and uses 0.")
    return config.number(misspelt, zero_ok=True)
