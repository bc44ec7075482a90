"""A run that is cut short at any moment ends as an unbroken one does."""

import json
import os
import random
import signal
import time

import pytest

import anadrome
from anadrome.cli import main
from anadrome.training import loop

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
COMMAND = "train family --size 4 --steps 12 --batch 40 --layers 3 --width 32 --checks 3 --dropout 0.1 --device cpu"
KILLS = 20


@pytest.fixture(autouse=True)
def a_checkpoint_each_step(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "WORK_PER_SAVE", 0)


def train(folder):
    main([*COMMAND.split(), "--out", str(folder)])


def outcome(folder):
    checks = [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]
    files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if "lock" not in path.name)
    return (folder / "model.safetensors").read_bytes(), checks, files


@pytest.fixture
def unbroken(tmp_path):
    train(tmp_path / "unbroken")
    return outcome(tmp_path / "unbroken")


def test_twenty_random_kills_change_nothing(tmp_path, unbroken):
    started = time.monotonic()
    train(tmp_path / "timed")
    seconds, rng, kills, runs = time.monotonic() - started, random.Random(0), 0, 0
    while kills < KILLS:
        folder = tmp_path / f"run-{runs}"
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                train(folder)
                os._exit(0)
            finally:
                os._exit(1)
        time.sleep(rng.uniform(0, seconds))
        os.kill(child, signal.SIGKILL if kills % 4 else signal.SIGINT)
        kills += os.waitpid(child, 0)[1] != 0
        if (folder / "anadrome.json").exists() or kills == KILLS:
            train(folder)
            assert outcome(folder) == unbroken
            runs += 1


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_full_disk_is_one_message_and_the_run_goes_on_later(tmp_path, unbroken, capsys, monkeypatch, checkpoints):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0 if checkpoints else 1000)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, usual[1]))
    try:
        with pytest.raises(SystemExit) as stop:
            train(tmp_path / "full")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert stop.value.code == 2 and "free space" in capsys.readouterr().err
    with pytest.raises(anadrome.UserError):
        anadrome.load(tmp_path / "full")
    train(tmp_path / "full")
    assert outcome(tmp_path / "full") == unbroken
