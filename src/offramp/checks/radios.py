"""A scenario's radios in plain words, and what looks wrong in them."""

import numpy as np

from offramp.arrays import Floats, Records
from offramp.checks.description import count
from offramp.models.observation import NO_UNIT
from offramp.scenario.channels import USUAL, Budget, MeasuredChannel, ThreeGpp
from offramp.scenario.infrastructure import Radio
from offramp.scenario.schema import Scenario

_SHARING = {
    "queue": "One queue",
    "dedicated": "A link for each vehicle",
    "shared": "Shared airtime",
    "802.11p": "802.11p",
}
_MOST_SILENT_SHARE = 0.25


def radio_topics(scenario: Scenario, readings: Records) -> dict[str, str]:
    """A paragraph on each radio in use that is more than a queue at one rate."""
    topics = {}
    for name, link in scenario.radios.items():
        if link.modelled or link.varies:
            sentences = [_sharing(name, link), *_channel(link), _rates(_in_range(readings, name))]
            topics["V2I" if name == "wlan" else "Cellular"] = " ".join(sentences)
    if scenario.buildings:
        buildings = count(len(_outlines(scenario)[1]) - 1, "building")
        topics["Walls"] = (
            f"The line of sight is blocked by {buildings} in {scenario.buildings.file.name}."
        )
    return topics


def radio_warnings(scenario: Scenario, readings: Records) -> list[str]:
    warnings = []
    for name in scenario.radios:
        if (silent := _silent_share(_in_range(readings, name))) > _MOST_SILENT_SHARE:
            who, key = (
                ("Vehicles in range", "rsus.range_m")
                if name == "wlan"
                else ("Vehicles", "the masts' places")
            )
            warnings.append(
                f"{who} have no signal on links.{name} {silent:.0%} of the time. Check {key} and"
                " the channel's powers; --map draws the rates."
            )
    if scenario.buildings:
        corners, driven = _outlines(scenario)[0], np.column_stack([readings.x_m, readings.y_m])
        places = np.vstack([driven, [(site.x_m, site.y_m) for site in scenario.sites]])
        if (corners.min(0) > places.max(0)).any() or (corners.max(0) < places.min(0)).any():
            warnings.append(
                f"The buildings of {scenario.buildings.file.name} lie away from all the traffic."
                " Give them in the trace's metres."
            )
    return warnings


def _outlines(scenario: Scenario) -> tuple[Floats, Records]:
    from offramp.formats.places.buildings import read_buildings

    assert scenario.buildings
    return read_buildings(scenario.buildings.file)


def _in_range(readings: Records, name: str) -> Records:
    return readings[name][readings[name].site != NO_UNIT]


def _silent_share(signals: Records) -> float:
    return np.count_nonzero(signals.up_mbps * signals.down_mbps == 0) / max(len(signals), 1)


def _sharing(name: str, link: Radio) -> str:
    text = _SHARING[link.sharing]
    if link.cells:
        text += f" in {count(link.cells, 'cell')}"
        text += ", which interfere" * bool(
            link.budget and link.cells > 1 and getattr(link, "interference", False)
        )
    elif name == "wlan" and link.sharing != "dedicated":
        text += " at each unit"
    return f"{text}." + f" A handover takes {1000 * link.handover_s:g} ms." * bool(link.handover_s)


def _channel(link: Radio) -> list[str]:
    channel = link.channel
    if isinstance(channel, MeasuredChannel):
        return [f"It replays {channel.file.name}{', by place' * channel.by_place}."]
    if not isinstance(channel, Budget):
        return []
    if isinstance(channel, ThreeGpp):
        frequency_ghz = channel.frequency_ghz or USUAL[channel.model].frequency_ghz
        source = f"3GPP's {channel.model} at {frequency_ghz:g} GHz"
    else:
        source = channel.file.name
    fading = "no" if channel.fading == "none" else channel.fading.title()
    return [f"Gains are from {source}, in {channel.width_mhz:g} MHz, with {fading} fading."]


def _rates(signals: Records) -> str:
    if not len(signals):
        return ""
    weak_mbps, usual_mbps = np.quantile(signals.up_mbps, [0.1, 0.5])
    text = f"Alone, a vehicle uploads at a median of {usual_mbps:.4g} Mbit/s"
    if weak_mbps < usual_mbps:
        text += f", and at {weak_mbps:.3g} or less for a tenth of the time"
    if (silent := _silent_share(signals)) >= 0.001:
        text += f". It has no signal {silent:.1%} of the time"
    return f"{text}."
