"""Random scenarios for foresight-general to learn in. None has a trace.

Half are drawn in proportions: how much of a deadline a task spends on each link and server, and how
the routes' capacities compare. The others are presets, with their numbers and their ground changed.
"""

import math
import tomllib
from typing import Any

import numpy as np

from offramp.models.topology import KB_PER_MBIT
from offramp.scenario.loader import PRESETS

Table = dict[str, Any]

#: The share of worlds of each kind. A plain one has queues for links, and tasks without parts.
KINDS = {"plain": 0.3, "windowed": 0.04, "slots": 0.04, "radio": 0.05, "graphs": 0.05}
KINDS |= {"actions": 0.03, "ring-congested": 0.32, "ring": 0.04, "highway": 0.06}
KINDS |= {"slotted": 0.03, "perception": 0.04}
#: A preset's numbers that are changed, by their keys.
_SHAKEN = {"upload_kb", "download_kb", "work_gi", "deadline_s", "interval_s", "cycles_per_bit"}
_SHAKEN |= {"input_kb", "output_kb", "core_gips", "bandwidth_mbps", "propagation_s"}


def random_world(rng: np.random.Generator) -> Table:
    """A scenario's keys, at a load that is near its capacity."""
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    return (_Variant if kind in PRESETS else _World)(kind, rng).keys


class _Draft:
    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        self._kind, self._rng = kind, rng
        self.keys: Table = {"name": kind}

    def _between(self, low: float, high: float) -> float:
        """Uniform in its logarithm."""
        return math.exp(self._rng.uniform(math.log(low), math.log(high)))

    def _odds(self, chance: float) -> bool:
        return bool(self._rng.random() < chance)

    def _place(self, units: int) -> None:
        rng, keys = self._rng, self.keys
        if self._kind in ("radio", "windowed") or (self._kind != "slots" and self._odds(0.3)):
            segment_m, fastest_kmh = self._between(200, 800), self._between(40, 130)
            speeds_kmh = (fastest_kmh / rng.uniform(1, self._between(1, 4), units)).tolist()
            keys["mobility"] = {"kind": "ring", "segment_m": segment_m, "speeds_kmh": speeds_kmh}
            keys["rsus"] = {"range_m": segment_m * self._between(0.5, 0.8), "height_m": 5}
            return
        blocks = math.ceil(math.sqrt(units)) + 1
        side_m = blocks * (block_m := self._between(100, 300))
        keys["mobility"] = {"kind": "town", "blocks": [blocks] * 2, "block_m": block_m}
        range_m = side_m / math.sqrt(units) * self._between(0.6, 1.4)
        if self._kind == "slots" or self._odds(0.2):
            keys["mobility"], range_m = {"kind": "static", "area_m": [side_m] * 2}, 2 * range_m
        places_m = rng.uniform(0.08 * side_m, 0.92 * side_m, (units, 2)).tolist()
        sites = [{"id": str(n), "x_m": x_m, "y_m": y_m} for n, (x_m, y_m) in enumerate(places_m)]
        keys["rsus"] = {"range_m": range_m, "sites": sites}


class _Variant(_Draft):
    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        super().__init__(kind, rng)
        keys, between, odds = self.keys, self._between, self._odds
        keys |= tomllib.loads(PRESETS[kind].read_text(encoding="utf-8"))
        if kind.startswith("ring"):
            self._move_ring()
        elif kind == "highway":  # a quarter of it
            keys["mobility"]["speeds_kmh"] = rng.uniform(70, 130, 4).tolist()
            keys["vehicles"], keys["cloud"]["servers"] = 400, 2
            del keys["links"]["cell"]["sites"][2:]
        else:
            keys["vehicles"] = round(keys["vehicles"] * between(1, 2 if kind == "slotted" else 1.4))
        self._shake(keys, rng.uniform(0, 0.35))
        keys["duration_s"], keys["warmup_s"] = 40, 2
        keys["options"] = keys.get("options", ["edge", "cloud-rsu", "cloud-cell"])
        keys["options"] += ["decline"] * odds(0.35)
        if "local" not in keys["options"] and odds(0.12):
            keys["options"].append("local")
            keys["onboard"] = {"core_gips": between(1, 15)}
        if kind.startswith("ring") or (kind != "slotted" and odds(0.4)):
            keys["telemetry_age_s"] = between(0.05, 1.5) * odds(0.45)
        keys["observations"] = "broadcast" if odds(0.93) else ("client", "both")[odds(0.35)]

    def _move_ring(self) -> None:
        keys, links, odds = self.keys, self.keys["links"], self._odds
        keys["workload"] |= {"earliest_start_s": 0, "latest_start_s": 0}
        if odds(0.35):
            return
        links["model"], units = "queue", round(self._between(4, 30))
        keys["vehicles"] = 900 + 15 * units
        self._place(units)
        keys["edge"]["placement"] = "serving" if odds(0.75) else "pool"
        if odds(0.12):
            keys["edge"] |= {"placement": "choice", "choices": 2 + odds(0.5)}

    def _shake(self, table: Table, spread: float) -> None:
        for key, value in table.items():
            if isinstance(value, dict):
                self._shake(value, spread)
            elif key in _SHAKEN and "channel" not in table:
                table[key] = value * self._rng.lognormal(0, spread / (1 + (key == "deadline_s")))


class _World(_Draft):
    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        super().__init__(kind, rng)
        between, odds = self._between, self._odds
        self._deadline_s = deadline_s = between(0.4, 1.5) if odds(0.5) else between(0.05, 3)
        if kind == "windowed":  # whose windows are half a second long
            self._deadline_s = deadline_s = between(0.4, 1.5)
        count = 1 if kind == "graphs" else int(rng.choice([1, 2, 3, 3, 3, 4]))
        deadlines = np.array([between(1, 4 if odds(0.8) else 12) for _ in range(count)])
        rates = deadlines ** -rng.uniform(0.3, 1.6)
        # Each application's share of the tasks, and its deadline over the typical one.
        self._rates = rates / rates.sum()
        self._deadlines = deadlines / (self._rates @ deadlines)
        self._cloudy = odds(0.25 if kind == "slots" else 0.87)
        self._wlan_mbps = 27.0 if kind == "radio" else between(6, 300)
        airtime = between(0.1, 0.35) if kind == "slots" else between(0.012, 0.13)
        self._kb = airtime * deadline_s * self._wlan_mbps * KB_PER_MBIT / (1 + (kind == "radio"))
        self._gips, self._cores = between(4, 60), int(rng.choice([1, 2, 2, 4, 8]))
        self._computing = between(0.15, 1.1) if self._cloudy else between(0.03, 0.5)
        self._work_gi = self._computing * deadline_s * self._gips

        self.keys |= {"options": ["edge"], "warmup_s": 2 * deadline_s}
        servers = int(rng.choice([1, 2]))
        # In tasks a deadline. A larger network would only make its episodes slower.
        each = min(servers * self._cores / self._computing, 1 / airtime)
        units = int(np.clip(between(12, 70 if kind == "graphs" else 220) / each, 2, 30))
        self._place(units)
        self._add_edge(servers, units)
        room = units * each
        room += self._add_clouds(room) if self._cloudy else 0.0
        tasks_per_s = 0.7 * room / deadline_s
        own = kind in ("slots", "graphs", "actions") or odds(0.3) or len(self.keys["options"]) < 2
        gap_s = deadline_s * (between(0.7, 5) if own else between(1, 10))
        self.keys["vehicles"] = max(round(tasks_per_s * gap_s), 5)
        self.keys["duration_s"] = max(60 * deadline_s, 6000 / tasks_per_s)
        self._add_applications(gap_s)
        self._add_vehicles_processors(own)
        self._add_rules()

    def _add_edge(self, servers: int, units: int) -> None:
        kind, odds = self._kind, self._odds
        edge = self._pool(servers, self._cores, self._gips)
        if kind == "slots" or odds(0.2 if self._cloudy else 0.7):
            edge |= {
                "placement": "choice",
                "choices": int(self._rng.integers(2, min(units, 5) + 1)),
            }
        elif kind != "graphs" and odds(0.7 if kind == "windowed" else 0.2):
            edge["placement"] = "pool"
        wlan: Table = {"bandwidth_mbps": self._wlan_mbps}
        if kind == "slots":
            wlan["access"] = "dedicated" if odds(0.7) else "shared"
        elif kind == "radio":
            wlan["access"] = "802.11p" if odds(0.6) else "shared"
            wlan["channel"] = {"kind": "3gpp", "model": "v2v-highway", "fading": "rician"}
        backhaul_s = self._deadline_s * self._between(0.002, 0.02)
        backhaul = {"bandwidth_mbps": 100 * self._wlan_mbps, "propagation_s": backhaul_s}
        model = "windowed" if kind == "windowed" else "queue"
        self.keys |= {"edge": edge, "links": {"model": model, "wlan": wlan, "backhaul": backhaul}}

    def _add_clouds(self, edge_room: float) -> float:
        """Returns the tasks that they can take in a deadline."""
        between, keys, deadline_s = self._between, self.keys, self._deadline_s

        def link(room: float) -> Table:
            mbps = max(room, 8) / deadline_s * self._kb / KB_PER_MBIT
            propagation_s = deadline_s * self._deadlines.min() * self._rng.uniform(0.05, 0.36)
            return {"bandwidth_mbps": mbps, "propagation_s": propagation_s}

        def pool(room: float) -> Table:
            computing = min(self._computing / between(1.5, 12), 0.25)
            servers = max(round(room * between(0.7, 3) * computing / 2), 1)
            return self._pool(servers, 2, self._work_gi / computing / deadline_s)

        total = 0.0
        ways = [("cloud-rsu", "wan"), ("cloud-cell", "cell")]
        for route, name in ways if self._odds(0.75) else [ways[self._odds(0.6)]]:
            room = edge_room * between(0.2, 2.5 if name == "wan" else 1.5)
            keys["options"].append(route)
            keys["links"][name], total = link(room), total + room
        keys["cloud"] = pool(total)
        if self._odds(0.12):
            room = edge_room * between(0.2, 1)
            keys["tiers"] = {"metro": pool(room / 2) | {"link": link(room)}}
            keys["options"].append("metro")
            total += room / 2
        return total

    def _pool(self, servers: int, cores: int, gips: float) -> Table:
        discipline = "shared" if self._odds(0.65) else "fifo"
        return {"servers": servers, "cores": cores, "core_gips": gips, "discipline": discipline}

    def _add_applications(self, gap_s: float) -> None:
        rng, between = self._rng, self._between
        deadlines, rates, count = self._deadlines, self._rates, len(self._rates)

        def drawn(power: float, spread: float) -> Any:
            values = deadlines**power * [between(1 / spread, spread) for _ in deadlines]
            return (values / (rates @ values)).tolist()

        back = between(0.5, 1.4) if self._odds(0.55) else between(0.01, 0.5) * self._odds(0.8)
        hold_pct = 100 / (self._cores * between(1.5, 5)) * self._odds(0.45)
        uploads, downloads, works = drawn(0.4, 1.8), drawn(1, 2), drawn(rng.uniform(0.8, 1.8), 1.3)
        self.keys["applications"] = kinds = {}
        for n, deadline in enumerate(deadlines.tolist()):
            kinds[f"task{n}"] = kind = {
                "share_pct": 100 / count,
                "interval_s": gap_s / (count * float(rates[n])),
                "deadline_s": deadline * self._deadline_s,
            }
            if self._kind == "graphs":
                kind["graph"] = self._graph()
                continue
            kind["upload_kb"], kind["work_gi"] = uploads[n] * self._kb, works[n] * self._work_gi
            kind["download_kb"] = downloads[n] * back * self._kb
            kind["edge_hold_pct"] = min(works[n] * hold_pct, 100)
            kind["cloud_hold_pct"] = kind["edge_hold_pct"] / 5
        if self._kind == "slots":
            self.keys |= {"slot_s": self._deadline_s * deadlines.min() / between(5, 20)}
            self.keys["workload"] = {"kind": "bernoulli"}
        elif self._odds({"graphs": 0.5, "windowed": 0}.get(self._kind, 0.1)):
            self.keys["workload"] = {"kind": "periodic", "staggered": True}
        elif self._odds(0.15):
            self.keys["workload"] = {"kind": "poisson", "sizes": "exponential"}
        else:
            self.keys["workload"] = {"kind": "poisson", "spread_pct": between(8, 40)}

    def _graph(self) -> Any:
        rng, subtasks = self._rng, {}
        for n, share in enumerate(rng.dirichlet([0.7] * int(rng.integers(3, 8))).tolist()):
            subtasks[f"s{n}"] = subtask = {"work_gi": (share + 0.01) * self._work_gi}
            subtask["output_kb"] = self._kb * self._between(0.01, 1.5) / (1 + n)
            if n and self._odds(0.75):
                subtask["after"] = sorted({f"s{n - 1}", f"s{rng.integers(n)}"})
            else:
                subtask["input_kb"] = self._kb * self._between(0.3, 4)
        subtasks["end"] = {"work_gi": 0, "after": list(subtasks)[-2:], "pinned": True}
        return {"subtasks": subtasks}

    def _add_vehicles_processors(self, own: bool) -> None:
        keys, kind, between = self.keys, self._kind, self._between
        gips = self._work_gi / self._deadline_s / between(0.35, 2.5)
        keys["onboard"] = {"core_gips": gips, "max_backlog_s": max(2.0, self._deadline_s)}
        keys["options"] += ["local"] * own
        if kind != "windowed" and self._odds(0.5 if kind in ("radio", "graphs") else 0.04):
            keys["options"].append("v2v")
            keys["v2v"] = {"share_pct": between(15, 60), "core_gips": gips * between(1.5, 4)}
            keys["links"]["v2v"] = {"bandwidth_mbps": self._wlan_mbps * between(0.3, 1)}
        if kind == "actions":
            speeds = {"cpu_gips": [gips / 10, gips]}
            keys["actions"] = {"fraction": [0, 1]} if self._odds(0.7) else speeds

    def _add_rules(self) -> None:
        keys, odds, deadline_s = self.keys, self._odds, self._deadline_s
        keys["options"] += ["decline"] * odds(0.35)
        keys["abort_at_deadline"] = odds(0.7 if self._kind == "slots" else 0.04)
        if self._kind != "slots" and odds(0.5):
            keys["telemetry_age_s"] = deadline_s * self._between(0.04, 2)
            keys["telemetry_period_s"] = min(0.1, deadline_s * self._between(0.1, 1))
        keys["observations"] = "broadcast" if odds(0.87) else ("client", "both")[odds(0.35)]
        if odds(0.1):
            keys["objective"] = {"missed": 1, "delay_s": self._between(0.2, 5) / deadline_s}
            keys["objective"]["energy_j"] = self._between(0.01, 0.2) / deadline_s * odds(0.5)
