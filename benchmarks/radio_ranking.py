"""Whether the policies' ranking on a town's trace survives a real radio.

Give it a scenario from `offramp import trace`. It is compared as it is, with 802.11p units and NR
cells, and with buildings too. A trace has none, so every block is filled with them. Learned
policies are trained in each world, and the first world's foresight is also run, frozen, in the
others.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from contourpy import contour_generator
from scipy.spatial import KDTree
from scipy.stats import kendalltau

import offramp
from offramp.policies.catalogue import factory_for
from offramp.policies.foresight.frozen import Frozen

LOADS = [1, 2, 3]
POLICIES = ["foresight", "dmnet", "least-delay", "moving-average", "bandit", "game", "random"]
POLICIES += ["edge", "cloud-rsu", "cloud-cell"]
#: Walls stand this far from the nearest place that a vehicle passes.
SETBACK_M, GRID_M = 12, 4
RADIO = {
    "rsus.height_m": 5,
    "links.wlan.access": "802.11p",
    "links.wlan.bandwidth_mbps": 27,
    "links.wlan.handover_s": 0.05,
    "links.wlan.channel": {"kind": "3gpp", "model": "v2v-urban", "fading": "rician"},
    "links.cell.bandwidth_mbps": 100,
    "links.cell.handover_s": 0.04,
    "links.cell.channel": {"kind": "3gpp", "model": "uma", "rate": "nr", "fading": "rician"},
}


def masts(places: np.ndarray) -> list[dict[str, object]]:
    """One in the middle of each quarter of the area."""
    low, high = places.min(axis=0), places.max(axis=0)
    shares = [(across, up) for across in (0.25, 0.75) for up in (0.25, 0.75)]
    sites = enumerate(low + np.array(shares) * (high - low))
    return [{"id": f"mast-{n}", "x_m": x_m, "y_m": y_m} for n, (x_m, y_m) in sites]


def write_walls(places: np.ndarray, path: Path) -> None:
    """The outlines of the blocks that the streets enclose, and a wall along the outer streets."""
    margin_m = 3 * SETBACK_M
    ends = zip(places.min(axis=0) - margin_m, places.max(axis=0) + margin_m, strict=True)
    x_m, y_m = np.meshgrid(*(np.arange(*both, GRID_M) for both in ends))
    built = KDTree(places).query(np.dstack([x_m, y_m]))[0]
    built[[0, -1]] = built[:, [0, -1]] = 0
    # Cut into tiles, since an outline cannot have holes.
    built[::25] = built[:, ::25] = 0
    shapes = (
        " ".join(f"{x:.1f},{y:.1f}" for x, y in outline)
        for outline in contour_generator(x_m, y_m, built).lines(SETBACK_M)
    )
    polygons = (f'<poly id="{n}" type="building" shape="{s}"/>' for n, s in enumerate(shapes))
    path.write_text("\n".join(["<additional>", *polygons, "</additional>"]))


def worlds(scenario: Path, folder: Path) -> dict[str, dict[str, object]]:
    tracks = offramp.read_trace(offramp.load_scenario(scenario).mobility.file).vehicles
    places = np.column_stack([tracks.x_m, tracks.y_m])
    write_walls(places, folder / "blocks.poly.xml")
    radio = RADIO | {"links.cell.sites": masts(places)}
    walled = radio | {"buildings.file": folder / "blocks.poly.xml"}
    return {"queues": {}, "radio": radio, "radio and buildings": walled}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    plain = [offramp.load_scenario(options.scenario, {"load": load}) for load in LOADS]
    unprepared, first = Frozen(factory_for("foresight", plain).build().network), {}
    unprepared.name = "foresight, trained on queues"
    with TemporaryDirectory() as folder:
        for name, settings in worlds(options.scenario, Path(folder)).items():
            study = offramp.compare(
                options.scenario,
                [*POLICIES, unprepared] if settings else POLICIES,
                vary={"load": LOADS},
                settings=settings,
                seeds=options.seeds,
                workers=options.workers,
            )
            for point, load in enumerate(LOADS):
                missed = {
                    r["policy"]: r["missed_pct"] for r in study.results if r["point"] == point
                }
                ranked = [missed[policy] for policy in POLICIES]
                tau = kendalltau(first.setdefault(load, ranked), ranked).statistic
                rival = min(POLICIES[1:], key=missed.get)
                lead, low, _ = study.difference(rival, "foresight", point)
                print(f"{name}, load {load}: Kendall's tau is {tau:.2f}.", end=" ")
                print(f"foresight leads {rival} by {lead:.3f} ± {lead - low:.3f} points.")
                for policy in sorted(missed, key=missed.get):
                    print(f"    {policy:30}{missed[policy]:8.3f}% missed", flush=True)


if __name__ == "__main__":
    main()
