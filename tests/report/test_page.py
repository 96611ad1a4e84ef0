"""The report as a file that is sent alone: in browsers, in LaTeX and as the way to run it again."""

import base64
import hashlib
import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from browsers import BROWSERS, probe_page, program
from worlds import on_trace, small_ring

import offramp
from offramp.cli.app import main
from offramp.policies.rules import Random
from offramp.report import drawing
from offramp.report.comparison_page import comparison_page
from offramp.report.finding import finding
from offramp.report.tables import as_csv, as_latex, cell

HOSTILE = "=_</script><script>document.title='run'</script> $x^$ & 100% λ é"
UNITS = ["market", "市场", "سوق"]
OUTAGE = {"kind": "outage", "rsu": "market", "at_s": 40, "until_s": 50}
MINE = """
import offramp
from helper import LAST

class Mine(offramp.Policy):
    def __init__(self, share):
        self.share = share

    def choose(self, task, options):
        return LAST if task.draw < self.share else 0
"""


def town(folder, **settings):
    """Nine cars drive past three units, and tasks are light enough that the edge is never late."""
    paths = {f"car{n}": {t: (100 * n + 2 * t, 150 * (n % 2)) for t in range(61)} for n in range(9)}
    sites = [{"id": name, "x_m": 150 + 350 * n, "y_m": 60} for n, name in enumerate(UNITS)]
    light = {"app__work_gi": 0.01, "app__upload_kb": 10, "app__download_kb": 5, "duration_s": 60}
    scenario = on_trace(folder, paths, [0], **light | settings)
    return offramp.load_scenario(scenario, {"rsus.sites": sites, "rsus.range_m": 300})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, named = tmp_path_factory.mktemp("study"), Random()
    named.name, named.sees_more = HOSTILE, "every queue, 100% of the time"
    comparison = offramp.compare(
        town(folder),
        [named, "edge", "cloud-cell"],
        vary={"load": [2, 6], "edge.discipline": ["shared", "fifo"]},
        settings={"changes": [OUTAGE], "links.cell.bandwidth_mbps": 12.5},
        seeds=3,
        workers=1,
        bound=True,
        out=folder / "my results",
    )
    return comparison, folder / "my results"


@pytest.fixture(scope="module", params=BROWSERS)
def seen(request, study, tmp_path_factory):
    choices = [("load", "2"), ("edge.discipline", "fifo"), ("against", f"{HOSTILE} †")]
    choices += [("Policy", "cloud-cell"), ("Measure", "Mean delay (s)")]
    probe = f"const CHOICES = {json.dumps(choices)};".replace("<", "\\u003c")
    probe += Path(__file__).with_name("probe.js").read_text("utf-8")
    page = (study[1] / "report.html").read_text("utf-8")
    widths = probe_page(request.param, page, probe, tmp_path_factory.mktemp("profile"))
    assert [one["faults"] for one in widths.values()] == [[], []]
    return widths.values()


def test_it_is_readable_at_both_widths_and_names_stay_text(seen):
    for one in seen:
        assert one["title"] == "Offloading on plain"
        assert one["overflow"] == 0
        assert one["smallest_px"] >= 10.5
        assert one["narrowest_map_px"] >= 330
        assert one["numbers_in_view"] == [True] * 3
        assert one["first"]["clashes"] == one["chosen"]["clashes"] == []
        assert one["chosen"]["replay"]["sides"] == ["cloud-cell", f"{HOSTILE} †"]


def test_an_outage_is_named_and_the_replay_opens_on_it(seen):
    for one in seen:
        charts, replay = one["first"]["charts"], one["first"]["replay"]
        assert "outage of unit market" in charts["misses-over-time"]
        assert {"market (outage 40–50 s)", "市场", "سوق", "200 m"} <= {*replay["map"]}
        assert "market" in charts["misses-by-unit"]
        assert "radio uplink at market" in charts["utilisation"]
        assert "deadline: 2 s" in charts["delay-distribution"]
        assert "Delay (s), logarithmic" in charts["delay-distribution"]
        assert OUTAGE["at_s"] < replay["time_s"] < OUTAGE["until_s"]
        assert replay["scores"][0].endswith("Now: outage of unit market.")
        assert one["red_pixels"] > 50
        assert one["plays"]


def test_the_reader_chooses_the_point_and_the_pair(seen, study):
    point = study[0].points.index({"load": 2, "edge.discipline": "fifo"})
    for one in seen:
        chosen = one["chosen"]
        assert "When at load = 2, edge.discipline = fifo" in chosen["headings"]
        assert len(chosen["headings"]) == len(one["first"]["headings"])
        assert all(text.startswith(("cloud-cell", HOSTILE)) for text in chosen["said"])
        for points in (point, [0, 1, 2, 3]):
            mean, low, high = study[0].difference("cloud-cell", HOSTILE, points, "delay_s")
            assert (
                f"is {cell(mean)} s higher under cloud-cell than under {HOSTILE} †"
                f" (95% paired interval {cell(low)} to {cell(high)})"
            ) in chosen["verdict"]


def test_captions_give_the_files(seen, study):
    for one in seen:
        files = {name: base64.b64decode(content) for name, content in one["files"].items()}
        assert one["without_links"] == 0
        for name in ("results.csv", "results.tex"):
            assert files[name] == (study[1] / "tables" / name).read_bytes()
        assert "市场" in "".join(ElementTree.fromstring(files["misses-map.svg"]).itertext())
        pdf = files["missed-and-delay.pdf"]
        assert pdf.startswith(b"%PDF")
        assert b"/FontFile2" in pdf  # publishers refuse a font that is not embedded


def test_the_page_is_one_small_file_that_keeps_no_path(study):
    page = (study[1] / "report.html").read_text("utf-8")
    markup = re.sub(r"<script\b.*?</script>", "", page, flags=re.DOTALL)
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", markup)
    assert study[1].parent.name not in page
    assert "links.cell.bandwidth_mbps = 12.5" in page
    assert len(page) < 3e6


def test_the_latex_tables_compile_with_their_footnotes(study, tmp_path):
    latex, tables = program("pdflatex"), sorted((study[1] / "tables").glob("*.tex"))
    results = (study[1] / "tables" / "results.tex").read_text("utf-8")
    assert re.search(r"\\bottomrule.*\\dag\{\}.*100\\% of the time.*The bound is no", results, re.S)
    # pdfLaTeX has no Chinese or Arabic, and a table that needs them says so.
    latin = [text for path in tables if not (text := path.read_text("utf-8")).startswith("%")]
    assert len(latin) >= 3
    body = "\n\n".join(latin)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}",
        "utf-8",
    )
    command = [latex, "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    assert as_latex(pl.DataFrame({"Unit": ["市场"]})).startswith("% Some names here need XeLaTeX")


def test_printed_figures_find_a_font_for_each_script():
    families, lacking = drawing._families("a ש 市")
    if lacking and not os.environ.get("CI"):
        pytest.skip("no font with Chinese is installed")
    assert (len(families), lacking) == (2, "")
    assert drawing._families("a\U00020000\U0003134a")[1].endswith("\U0003134a")


def test_the_command_on_the_page_gives_the_same_runs(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    scenario = town(home, duration_s=20)
    (home / "mine.py").write_text(MINE)
    (home / "helper.py").write_text("LAST = 3")
    vary = {
        "mobility.file": [home / "trace.xml", shutil.copy(home / "trace.xml", home / "it's.xml")],
        "applications.only.work_gi": [{"between": [1, 2]}],
    }
    first = offramp.compare(
        scenario,
        [f"{home}/mine.py:Mine({{0.5, 0.9}})"],
        vary=vary,
        settings={"load": 0.5},
        seeds=2,
        workers=1,
        rank_by="delay_s",
    )
    part = comparison_page(first).parts[-1]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for name, _, digest in part.tables["input-files"].rows():
        assert (
            hashlib.sha256(Path(shutil.copy(home / name, elsewhere)).read_bytes()).hexdigest()
            == digest
        )
    shutil.rmtree(home)
    (elsewhere / "scenario.toml").write_text(part.listings["scenario.toml"], "utf-8")
    monkeypatch.chdir(elsewhere)
    words = shlex.split(part.listings["command.sh"].replace("\\\n", ""))
    monkeypatch.setattr("sys.argv", [*words, "--workers", "1"])
    with pytest.raises(SystemExit, match="0"):
        main()
    again = offramp.load_comparison("again")
    assert again.runs.drop("tasks_per_s").equals(first.runs.drop("tasks_per_s"))
    assert again.finding == first.finding


def test_the_finding_gives_the_paired_difference_of_those_that_are_ranked(study):
    runs, said = study[0].runs, finding(study[0])
    best, rival = (runs.filter(policy=pl.lit(p))["missed_pct"] for p in ("cloud-cell", "edge"))
    assert said.startswith("Averaged over the 4 points, cloud-cell misses")
    assert f"{(rival - best).mean():#.3g} points fewer than the next best, edge" in said
    assert said.endswith("(†) are not ranked.")


def test_stored_results_give_the_same_page_without_drawing(study, tmp_path, monkeypatch):
    folder = shutil.copytree(study[1], tmp_path / "moved")
    with pytest.raises(offramp.InputError, match="--force"):
        offramp.write_report(folder)
    (folder / "figures" / "causes.pdf").write_bytes(b"scribbled on")
    drawn, draw = [], drawing.draw
    monkeypatch.setattr(drawing, "draw", lambda chart: drawn.append(chart) or draw(chart))
    offramp.write_report(folder, force=True)
    assert len(drawn) == 1
    for path in [folder / "report.html", *folder.glob("*/*")]:
        assert path.read_bytes() == (study[1] / path.relative_to(folder)).read_bytes()


def test_a_report_is_drawn_again_at_any_point_and_pair(study):
    choices = comparison_page(study[0], {"load": 2, "edge.discipline": "fifo"}, [HOSTILE]).choices
    assert (choices.point, choices.pair) == (1, [HOSTILE, "cloud-cell"])
    for at, pair, cause in [
        ({"lode": 2}, (), "does not vary 'lode'.*load"),
        ({"load": 3}, (), "no results at load = 3"),
        ({}, ["egde"], "no policy 'egde'.*edge"),
        ({}, "abc".partition("b"), "two policies"),
    ]:
        with pytest.raises(offramp.InputError, match=cause):
            comparison_page(study[0], at, pair)


def test_overwritten_results_keep_nothing_of_the_old_ones(study, tmp_path):
    folder = shutil.copytree(study[1], tmp_path / "reused")
    (folder / "tables" / "model-cards.csv").touch()
    offramp.run(small_ring(options=["edge"], vehicles=5), "edge", out=folder, force=True)
    page = html.unescape((folder / "report.html").read_text("utf-8"))
    assert {path.stem for path in folder.glob("*/*")} == {
        *re.findall(r'<figure data-name="(.*?)"', page)
    }


def test_names_stay_text_in_tables():
    table = pl.DataFrame({"Policy": ["=1+1", r"a_b & \c 5%"], "Gain": [-1.5, 2.0]})
    assert as_csv(table).splitlines()[1] == "'=1+1,-1.5"
    assert r"a\_b \& \textbackslash{}c 5\% & 2.00 \\" in as_latex(table)


def test_drawing_a_report_again_loads_neither_numba_nor_matplotlib(study, tmp_path):
    script = (
        "import sys, offramp; offramp.write_report(sys.argv[1], force=True);"
        "print(*{'numba', 'matplotlib', 'polars'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", script, shutil.copytree(study[1], tmp_path / "copy")]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "polars\n"
