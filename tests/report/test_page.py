import os
import re
import shutil
import subprocess
from dataclasses import replace

import polars as pl
import pytest
from worlds import on_trace, small_ring

import offramp
from offramp.policies.rules import Random
from offramp.report.finding import finding
from offramp.report.tables import as_csv, as_latex

HOSTILE = "=_</script><script>document.title='run'</script> $x^$ & 100%"

#: Plays and scrubs the replay, and leaves what it saw in the page.
PROBE = """<script>
  const [canvas, slider] = ["canvas", "input"].map((name) => document.querySelector(name));
  const first = canvas.toDataURL();
  slider.value = 3;
  slider.dispatchEvent(new Event("input"));
  const scrubbed = canvas.toDataURL() !== first && document.querySelector("output").textContent;
  document.querySelector("button").click();
  setTimeout(() => {
    const drawn = [...document.images].filter((image) => image.naturalWidth > 0).length;
    document.body.dataset.seen = [scrubbed, slider.value > 3.5, drawn, document.title].join("|");
  }, 1000);
</script>"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, named = tmp_path_factory.mktemp("study") / "my results", Random()
    named.name = HOSTILE
    comparison = offramp.compare(
        small_ring(),
        [named, "least-delay"],
        vary={"vehicles": [60, 120]},
        seeds=3,
        workers=1,
        bound=True,
        out=folder,
    )
    return comparison, folder


def test_the_page_plays_in_a_browser_and_names_stay_text(study, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    html = (study[1] / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"""(src|href)=["'](?!data:)""", html)
    (tmp_path / "page.html").write_text(html + PROBE, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--virtual-time-budget=3000", "--dump-dom", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    page = (tmp_path / "page.html").as_uri()
    shown = subprocess.run([browser, *flags, page], capture_output=True, text=True, timeout=120)
    figures = len(list((study[1] / "figures").glob("*.pdf")))
    assert f'data-seen="23.0 s|true|{figures}|Offloading on ring-congested"' in shown.stdout
    assert "<h3>=_&lt;/script&gt;" in shown.stdout


def test_the_finding_gives_the_paired_difference(study):
    comparison = study[0]
    mine, best = (
        comparison.runs.filter(policy=pl.lit(p))["missed_pct"] for p in comparison.policies
    )
    assert finding(comparison).startswith("Averaged over the 2 points, least-delay misses")
    assert f"{(mine - best).mean():#.3g} points fewer" in finding(comparison)


def test_stored_results_give_the_same_page_and_reproduce(study, tmp_path):
    folder = shutil.copytree(study[1], tmp_path / "moved")
    with pytest.raises(offramp.InputError, match="--force"):
        offramp.write_report(folder)
    page = offramp.write_report(folder, force=True)
    assert page.read_bytes() == (study[1] / "report.html").read_bytes()

    stored = offramp.load_comparison(folder)
    again = offramp.run(stored.scenario, "least-delay", settings=stored.points[1], seed=2)
    assert again["delay_s"] == stored.runs_of("least-delay", 1)["delay_s"][2]


def test_the_finding_says_so_when_it_passes_over_a_policy(study):
    marked = replace(study[0], sees_more={"least-delay": "everything"})
    assert "least-delay" not in finding(marked)
    assert finding(marked).endswith("(†) are not ranked.")


def test_overwritten_results_keep_nothing_of_the_old_ones(study, tmp_path):
    folder = shutil.copytree(study[1], tmp_path / "reused")
    (folder / "tables" / "model-cards.csv").touch()
    offramp.run(small_ring(options=["edge"]), "edge", out=folder, force=True)
    shown = re.findall(r"<figcaption>(\S+)\.\w+,", (folder / "report.html").read_text("utf-8"))
    assert {f"{path.parent.name}/{path.stem}" for path in folder.glob("*/*")} == set(shown)


def test_a_sweep_over_files_is_stored(tmp_path):
    scenario = on_trace(tmp_path, {"car": dict.fromkeys(range(20), 0)}, [0])
    files = [tmp_path / "trace.xml", shutil.copy(tmp_path / "trace.xml", tmp_path / "twin.xml")]
    vary, out = {"mobility.file": files}, tmp_path / "out"
    offramp.compare(scenario, ["random"], vary=vary, seeds=1, workers=1, out=out)
    assert offramp.load_comparison(out).points == [{"mobility.file": str(file)} for file in files]


def test_names_stay_text_in_tables():
    table = pl.DataFrame({"Policy": ["=1+1", r"a_b & \c 5%"], "Gain": [-1.5, 2.0]})
    assert as_csv(table).splitlines()[1] == "'=1+1,-1.5"
    assert r"a\_b \& \textbackslash{}c 5\% & 2.00 \\" in as_latex(table)
