"""Every page's examples, run in order from an empty folder with spaces in its path.

A block with `title="name"` is saved as that file. One under `<!-- not run: why -->` is skipped.
Every link within the repository must resolve.
"""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest
from typer.testing import CliRunner

from offramp.cli.app import app_of

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^(?P<skip><!-- not run: .+ -->\n+)?"
    r'```(?P<language>\w*)(?: title="(?P<file>.+)")?\n(?P<body>(?s:.*?))^```$',
    re.MULTILINE,
)
PAGES = sorted(ROOT.glob("docs/**/*.md"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [b for b in blocks if not b["skip"] and (b["file"] or b["language"] in ("sh", "python"))]


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "offramp", f"mark this block as not run: {line}"
            result = CliRunner().invoke(app_of(), words[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    folder = tmp_path / "my new study"
    folder.mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(folder)
    script = ModuleType("example")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    for block in examples(page):
        if block["file"]:
            Path(block["file"]).write_text(block["body"], encoding="utf-8")
        elif block["language"] == "sh":
            run_commands(block["body"])
        else:
            exec(compile(block["body"], page.name, "exec"), vars(script))


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """Those that GitHub gives its headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and anchor of each relative link or image."""
    for target in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page.resolve(), anchor


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=name_of)
def test_the_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES} <= {file for file, _ in links(ROOT / "README.md")}
