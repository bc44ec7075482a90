import json
import subprocess
import sys

import pytest

from anadrome.cli import main


def run(capsys, *arguments):
    main([str(argument) for argument in arguments])
    return capsys.readouterr()


def test_from_data_to_report(tmp_path, capsys):
    run(capsys, "data", "family", "--size", 4, "--out", tmp_path / "facts")
    assert len((tmp_path / "facts" / "train.tsv").read_text().splitlines()) == 120
    options = "--holdout", "--steps", 3, "--checks", 1, "--objective", "ntp"
    said = run(capsys, "train", tmp_path / "facts" / "train.tsv", "--out", tmp_path / "model", *options)
    assert "Not trained, in test: 9 facts" in said.err
    options = "--edits", 2, "--probe", "bilinear", "--no-untrained", "--json"
    result = json.loads(run(capsys, "audit", tmp_path / "model", "--out", tmp_path / "audit", *options).out)
    assert result["facts"]["test"] == 9 and result["format_version"] == 1
    assert "model" in run(capsys, "report", tmp_path / "audit", "--out", tmp_path / "report").out


def test_train_withholds_nothing_unasked(tmp_path, capsys, facts):
    (tmp_path / "all.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts.whole))
    run(capsys, "train", tmp_path / "all.tsv", "--out", tmp_path / "model", "--steps", 1)
    assert (tmp_path / "model" / "facts" / "train.tsv").read_text() == (tmp_path / "all.tsv").read_text()


def test_verbs_print_tables(capsys, trained, facts, tmp_path):
    subject, relation, answer = next(iter(facts.train))
    assert answer in run(capsys, "ask", trained.folder, subject, relation).out
    assert "chance" in run(capsys, "eval", trained.folder, "--no-baselines").out
    assert "shuffled" in run(capsys, "probe", trained.folder, "--probe", "translational").out
    new = next(n for n in facts.train.neighbours[subject] if n != answer)
    assert (
        "locality"
        in run(capsys, "edit", trained.folder, "--fact", subject, relation, new, "--layer", 2, "--out", tmp_path).out
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.tsv --out {}", "no file or folder missing.tsv"),
        ("train famly --out {}", "Did you mean 'family'"),
        ("train family --out {} --objective npt", "Did you mean 'ntp'"),
        ("train family --out {} --steps 0", "steps must be at least 1"),
        ("train family --out {} --steps many", "many"),
        ("train family --out {} --device tpu", "Unknown device"),
        ("train family --out {} --size 4 --documents --objective coupled", "single facts"),
        ("train family", "--out"),
        ("study quik", "Did you mean 'quick'"),
        ("eval ./no/such/model", "Cannot load"),
        ("report {}", "has no results.json"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit) as stop:
        main([word.format(tmp_path) for word in arguments.split()])
    said = capsys.readouterr()
    assert stop.value.code == 2 and message in said.err and "Traceback" not in said.err and not said.out


def test_help_does_not_import_torch():
    code = "import sys, anadrome.cli as c; c.main(['train', '--help']); print('torch' in sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Optimiser steps" in shown and shown.endswith("False\n")
