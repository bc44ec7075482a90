import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import anadrome
from anadrome.reporting.verdicts import level, propagation, reversal
from anadrome.results import AS_OBJECT, GENERALISATION, REVERSE, Score, percent

NAME = '=1+1 <script>alert("$x^$")</script> 李明'


@pytest.fixture(scope="module")
def audit(trained):
    return anadrome.audit(trained, probes=["bilinear"], edits=4, edit_relation="husband")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, audit):
    folder = tmp_path_factory.mktemp("report")
    named = replace(audit, name=NAME, neighbourhood=[(NAME, "$_$", "b", "train")])
    anadrome.report(named, audit, audit, out=folder)
    return folder


def test_names_stay_text(folder):
    page = (folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "$x^$" in (folder / "figures" / "fig3-probes.svg").read_text()
    assert (folder / "accuracy.csv").read_text().splitlines()[1].startswith("\"'=1+1")


def test_the_report_refers_to_nothing_outside_itself(folder):
    addresses = re.findall(r'(?:src|href)="([^"]*)"', (folder / "report.html").read_text())
    assert len(addresses) > 5 and all(address.startswith("data:") for address in addresses)


def browse(page, folder):
    """The page as Chromium has it once loaded, and what it wrote to the console."""
    folder.mkdir()
    (folder / "page.html").write_text(page)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom --enable-logging=stderr"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={folder}/profile", (folder / "page.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_every_figure_with_no_request_and_no_error(folder, tmp_path):
    page = (folder / "report.html").read_text()
    # The report's policy turns any request into a console error, as the stray picture shows.
    assert browse(page, tmp_path / "real")[1] == []
    assert "Content Security Policy" in browse(page + '<img src="stray.png">', tmp_path / "stray")[1][0]
    # It allows no scripts either, so the figures are checked in a copy without it.
    check = "<script>onload=()=>document.title=[...document.images].map(i=>+(i.naturalWidth>100)).join('')</script>"
    shown, errors = browse(re.sub("<meta http-equiv[^>]*>", check, page), tmp_path / "scripted")
    assert f"<title>{'1' * page.count('<img')}</title>" in shown and not errors


def test_a_report_of_a_report_is_the_same(folder, tmp_path):
    assert [audit.name for audit in anadrome.report(folder, out=tmp_path).audits] == [NAME, "model"]
    assert (tmp_path / "probes.csv").read_text() == (folder / "probes.csv").read_text()


def test_verdicts_go_by_the_control(audit):
    scores = (
        Score(0.36, 0.3, 0.42, 99, 1 / 3),
        Score(0.6, 0.5, 0.7, 99, 1 / 3),
        Score(0.95, 0.9, 1, 99, 1 / 3),
        Score(1, 0.2, 1, 1, 1 / 3),
    )
    assert list(map(level, scores)) == ["no", "partly", "yes", "no"]
    assert reversal(replace(audit, evaluation=replace(audit.evaluation, known_reverse=scores[0]))).words == "No"
    best = {
        GENERALISATION: Score(0.5, 0.4, 0.6, 99, 0.1),
        AS_OBJECT: Score(1, 0.9, 1, 99, 0),
        REVERSE: Score(0.2, 0.1, 0.3, 99, 0.2),
    }
    assert propagation(replace(audit, trials=replace(audit.trials, best=best))).words == "Not in reverse"


def test_a_miss_never_prints_as_100_percent():
    assert (percent(0.99996), percent(1)) == ("99.9%", "100.0%")
