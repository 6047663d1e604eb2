"""The manual's links, figures and commands."""

import re

import pytest

from cotrain.cli import app
from studies import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results" / "README.md"]
FIGURE = re.compile(r"(?<![\w.])\d+\.\d+(?![\w-]|\.\d)")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors(text):
    titles = re.findall(r"(?m)^#+ (.*)", text)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_no_link_is_broken(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert not [file for file, _ in targets if not file.exists()]
    assert not [(f.name, name) for f, name in targets if name and name not in anchors(prose(f))]


def test_code_and_studies_name_only_pages_that_exist():
    folders = ("workflow", "config", "slurm", "benchmarks")
    files = [f for own in folders for f in (ROOT / own).rglob("*") if f.suffix in (".py", ".yaml")]
    named = {name for file in files for name in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme]


def test_the_readmes_figures_are_those_of_the_sections_that_it_links():
    results = (ROOT / "README.md").read_text().partition("## Results")[2].partition("\n## ")[0]
    lines = [line for line in results.splitlines() if FIGURE.search(line)]
    assert len(lines) >= 3
    for line in lines:
        name, anchor = re.search(r"\((docs/\w+\.md)#([\w-]+)\)", line).groups()
        sections = re.split(r"(?m)^(?=## )", (ROOT / name).read_text())
        (section,) = [own for own in sections if anchor in anchors(own.splitlines()[0])]
        figures = FIGURE.findall(section)
        assert not [figure for figure in FIGURE.findall(line) if figure not in figures], line


def test_the_manual_shows_every_command_and_no_other():
    text = "\n".join(page.read_text() for page in PAGES)
    shown = set(re.findall(r"(?m)(?:^|`)cotrain ([a-z][a-z-]+)", "\n".join(in_code(text))))
    commands = {
        own.name or own.callback.__name__.replace("_", "-") for own in app.registered_commands
    }
    assert shown == commands


def in_code(text):
    return re.findall(r"(?ms)^```bash\n(.*?)^```$", text) + re.findall(r"`[^`\n]+`", text)
