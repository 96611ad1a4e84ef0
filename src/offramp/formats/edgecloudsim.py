"""The three configuration files of EdgeCloudSim's vehicular example, as a scenario."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offramp.formats.streams.opening import open_bytes, open_text
from offramp.formats.streams.xml import walk_xml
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
class _Reading:
    """What an import has to tell the user. Every fault is gathered, to be reported at once."""

    faults: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    groups: list["_Settings"] = field(default_factory=list)


@dataclass
class _Settings:
    """One group of keys and values, which remembers those that were never asked for."""

    reading: _Reading
    file: str
    place: str = ""
    unread: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.reading.groups.append(self)

    def fault(self, cause: str) -> None:
        self.reading.faults[f"{self.file}: {self.place}{cause}"] = None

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
    reading = _Reading()
    config = _read_properties(reading, properties)
    table = {
        "name": name,
        **_read_sites(reading, devices),
        "applications": _read_applications(reading, applications),
        **_world(reading, config),
        # The example fixes these rules in its code.
        "workload": load_scenario("ring-congested").workload.model_dump(),
    }
    if reading.faults:
        raise InputError(f"{folder} cannot be imported. {_by_file(list(reading.faults))}")
    unused: dict[str, dict[str, str]] = defaultdict(dict)
    for group in reading.groups:
        unused[group.file] |= group.unread
    notes = [f"{file}: not used: {', '.join(keys)}." for file, keys in unused.items() if keys]
    return validate_scenario(table, str(folder)), reading.notes + notes


def _by_file(faults: list[str]) -> str:
    causes = defaultdict(list)
    for fault in faults:
        file, _, cause = fault.partition(": ")
        causes[file].append(cause)
    lines = [f"\n  {file}: {'; '.join(found[:4])}." for file, found in causes.items()]
    return "Only the vehicular example (sample_app5) can be, with these put right:" + "".join(lines)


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


def _read_properties(reading: _Reading, path: Path) -> _Settings:
    with open_text(path, errors="replace") as file:  # Java writes comments in Latin-1
        text = re.sub(r"\\\n[ \t]*", "", file.read())
    pairs = re.findall(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*)$", text, re.MULTILINE)
    for key, uses in Counter(key for key, _ in pairs).items():
        if uses > 1:
            reading.notes.append(f"{path.name}: {key} is set {uses} times. The last one holds.")
    return _Settings(reading, path.name, unread=dict(pairs))


def _read_groups(
    reading: _Reading, path: Path, outer: str, inner: str | None = None
) -> list[tuple[_Settings, list[_Settings]]]:
    """The values inside each `outer` element, and apart from them those of each `inner` one."""
    groups: list[tuple[_Settings, list[_Settings]]] = []
    open_elements: list[tuple[str, _Settings | None]] = []

    def visit(name: str, attributes: dict[str, str], depth: int) -> None:
        del open_elements[depth:]
        owner = open_elements[-1][1] if open_elements else None
        if name == outer:
            named = {"name": attributes["name"]} if "name" in attributes else {}
            owner = _Settings(reading, path.name, f"<{outer}> ", named)
            groups.append((owner, []))
        elif name == inner and owner:
            owner = _Settings(reading, path.name, f"<{inner}> ")
            groups[-1][1].append(owner)
        elif owner:
            owner.unread.pop(_key(name, open_elements), None)
        open_elements.append((_key(name, open_elements), owner))

    def text(content: str, depth: int) -> None:
        key, owner = open_elements[depth]
        if owner and content.strip():
            owner.unread[key] = owner.unread.get(key, "") + content

    for _ in walk_xml(path, visit, text=text):
        pass
    if not groups:
        raise InputError(f"{path} has no <{outer}> element.")
    return groups


def _key(name: str, parents: list[tuple[str, Any]]) -> str:
    """A host's own core and mips are not those of its VMs, and have no effect."""
    return f"host/{name}" if parents and parents[-1][0] == "host" else name


def _read_applications(reading: _Reading, path: Path) -> dict[str, Any]:
    applications: dict[str, Any] = {}
    for number, (values, _) in enumerate(_read_groups(reading, path, "application"), 1):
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


def _read_sites(reading: _Reading, path: Path) -> dict[str, Any]:
    places_m, speeds_kmh, equipment = [], [], []
    for site, machines in _read_groups(reading, path, "datacenter", "VM"):
        places_m.append(site.number("x_pos"))
        attractiveness = site.number("attractiveness", zero_ok=True, whole=True)
        if attractiveness not in _SPEEDS_KMH:
            site.fault(f"attractiveness is {attractiveness}, and must be 0, 1 or 2")
        speeds_kmh.append(_SPEEDS_KMH.get(attractiveness))
        kinds = {(vm.number("core", whole=True), vm.number("mips") / 1000) for vm in machines}
        if len(kinds) != 1:
            site.fault("must have at least one VM, and all its VMs the same core and mips")
        cores, core_gips = min(kinds, default=(1, 1))
        equipment.append((len(machines), cores, core_gips))

    segment_m = 2 * places_m[0]
    middles_m = [(n + 0.5) * segment_m for n in range(len(places_m))]
    if any(abs(given - middle) > 1 for given, middle in zip(places_m, middles_m, strict=True)):
        reading.notes.append(
            f"{path.name}: as in EdgeCloudSim, only the first x_pos counts. "
            f"The sites stand in order, {segment_m:g} m apart."
        )
    keys = ("servers", "cores", "core_gips")
    usual = Counter(equipment).most_common(1)[0][0]
    sites = [
        {"id": str(n), "x_m": x_m, "y_m": 0.0}
        | {
            key: value
            for key, value, common in zip(keys, own, usual, strict=True)
            if value != common
        }
        for n, (x_m, own) in enumerate(zip(middles_m, equipment, strict=True))
    ]
    return {
        "mobility": {"kind": "ring", "segment_m": segment_m, "speeds_kmh": speeds_kmh},
        "edge": {"placement": "pool", **dict(zip(keys, usual, strict=True))},
        "rsus": {"range_m": segment_m / 2, "sites": sites if len(set(equipment)) > 1 else []},
    }


def _world(reading: _Reading, config: _Settings) -> dict[str, Any]:
    if other := _OTHER_EXAMPLES.search(config.unread.get("simulation_scenarios", "")):
        config.fault(
            f"simulation_scenarios is {other[0]}, another example's mobility and network model"
        )
    hosts = config.number("number_of_host_on_cloud_datacenter", whole=True)
    per_host = config.number("number_of_vm_on_cloud_host", whole=True)
    servers = hosts * per_host
    turns = range(servers if servers <= _MOST_SERVERS else 0)
    if 0 < (reached := len({(n // hosts % hosts, n % per_host) for n in turns})) < servers:
        reading.notes.append(
            f"{config.file}: with {hosts} cloud hosts, EdgeCloudSim's round robin reaches only "
            f"{reached} of their {servers} VMs. offramp uses all. To match its results, set "
            f"cloud.servers={reached}."
        )
    delays_s = {
        "wlan": 0.0,
        "man": config.number("lan_internal_delay", zero_ok=True),
        "wan": _propagation_s(reading, config, "wan"),
        "gsm": _propagation_s(reading, config, "gsm"),
    }
    links = {
        ours: {"bandwidth_mbps": config.number(f"{theirs}_bandwidth"), "propagation_s": delay_s}
        for ours, (theirs, delay_s) in zip(
            ("wlan", "backhaul", "wan", "cell"), delays_s.items(), strict=True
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


def _propagation_s(reading: _Reading, config: _Settings, link: str) -> float:
    key, misspelt = f"{link}_propagation_delay", f"{link}_propogation_delay"
    if key in config.unread:
        return config.number(key, zero_ok=True)
    if misspelt not in config.unread:
        reading.notes.append(f"{config.file}: {key} is missing, so it is 0, as in EdgeCloudSim.")
        return 0.0
    reading.notes.append(
        f"{config.file}: read {misspelt} as {key}. EdgeCloudSim ignores that spelling and uses 0."
    )
    return config.number(misspelt, zero_ok=True)
