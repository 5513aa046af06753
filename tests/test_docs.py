"""The examples in the README and the docs run, a page at a time, and print what the page shows.

An `output` block holds what the example before it prints. With FASTVFA_UPDATE_DOCS=1, the test
rewrites those blocks, and the pictures that the page both draws and shows.
"""

import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from fastvfa.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n(\n```output\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?%?)")
SHORT_RUN = {"minatar_breakout": ["1500"], "random_walk": ["2"]}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def words_and_numbers(text):
    parts = NUMBER.split(text)
    return [part.split() for part in parts[::2]], parts[1::2]


def value_of(number):
    return float(number.replace(",", "").removesuffix("%"))


def assert_prints(printed, shown):
    """Another processor rounds differently, so a number may be off by 3%.

    A fraction or a percentage may also be off by one in its last digit.
    """
    words, numbers = words_and_numbers(printed)
    shown_words, shown_numbers = words_and_numbers(shown)
    assert words == shown_words, printed
    for number, expected in zip(numbers, shown_numbers, strict=True):
        decimals = len(expected.removesuffix("%").partition(".")[2])
        slack = 1.5 * 10**-decimals if decimals or expected.endswith("%") else 0
        assert value_of(number) == pytest.approx(value_of(expected), rel=0.03, abs=slack), printed


@pytest.mark.once
@pytest.mark.long
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=page_name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    is_update = os.environ.get("FASTVFA_UPDATE_DOCS") == "1"
    names = {}

    def run(example):
        if example["language"] == "python":
            exec(compile(example["code"], str(page), "exec"), names)
        else:
            for command in re.findall(r"^\$ fastvfa (.*)", example["code"], re.MULTILINE):
                assert main(shlex.split(command)) == 0
        printed = capsys.readouterr().out
        if example["output"] is None:
            return example[0]
        if not is_update:
            assert_prints(printed, example["output"])
        return f"{example[0][: example.start('output') - example.start()]}{printed}```"

    text = EXAMPLE.sub(run, page.read_text("utf-8"))
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    if is_update:
        page.write_text(text, "utf-8")
        for picture in tmp_path.glob("*.png"):
            if f"]({picture.name})" in text:
                shutil.copy(picture, page.parent)


@pytest.mark.once
@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md"], ids=page_name)
def test_links_lead_to_files(page):
    """Sphinx checks the links of the other pages."""
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert not [link for link in links if not (ROOT / link).exists()]


@pytest.mark.once
@pytest.mark.long
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_example_scripts_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [script.name, *SHORT_RUN.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
