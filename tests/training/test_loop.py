import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import anadrome
from anadrome import UserError
from anadrome.facts.sources import write_folder
from anadrome.lm import memory
from anadrome.training import loop
from anadrome.training.objectives.ntp import NextToken
from anadrome.training.optimizers import Muon

SHORT = {"steps": 12, "batch": 40, "layers": 3, "width": 32, "checks": 4}


def same_weights(one, other):
    weights = load_file(one / "model.safetensors"), load_file(other / "model.safetensors")
    return all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])


@pytest.mark.parametrize(
    ("objective", "more"), [("coupled", {}), ("mlm", {"dropout": 0.1}), ("ntp", {"documents": True, "context": 32})]
)
def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, facts, monkeypatch, objective, more):
    def interrupt(_, check):
        if check.step == 9:
            raise KeyboardInterrupt

    options = SHORT | more | {"objective": objective}
    anadrome.train(facts, tmp_path / "whole", **options)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "WORK_PER_SAVE", 0)
    with pytest.raises(KeyboardInterrupt):
        anadrome.train(facts, tmp_path / "broken", callbacks=[interrupt], **options)
    with pytest.raises(UserError, match="no finished model"):
        anadrome.load(tmp_path / "broken")
    seen = []
    resumed = anadrome.train(
        facts, tmp_path / "broken", callbacks=[lambda _, check: seen.append(check.step)], **options
    )
    assert seen == [9, 12] and [check.step for check in resumed.checks] == [3, 6, 9, 12]
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_folder_is_reused_only_for_the_same_run(tmp_path, facts):
    first = anadrome.train(facts, tmp_path, **SHORT)
    assert anadrome.train(facts, tmp_path, callbacks=[pytest.fail], **SHORT).checks == first.checks
    with pytest.raises(UserError, match="different seed"):
        anadrome.train(facts, tmp_path, seed=1, **SHORT)
    with pytest.raises(UserError, match="different facts"):
        anadrome.train(list(facts.train)[1:], tmp_path, **SHORT)


def test_divergence_stops_the_run(tmp_path, facts):
    class Diverging(NextToken):
        def loss(self, lm, examples, rng):
            return super().loss(lm, examples, rng) * torch.nan

    with pytest.raises(UserError, match="diverged"):
        anadrome.train(facts, tmp_path, objective=Diverging(), **SHORT)
    assert not (tmp_path / "anadrome.json").exists()


def test_a_run_too_large_for_memory_is_refused(facts):
    with pytest.raises(UserError, match="GiB"):
        anadrome.train(facts, width=2**16, layers=100)


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
def test_a_containers_memory_cap_counts(facts, tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    for name, text in {"own": "0::/job/step\n", "job/step/memory.max": "max\n", "job/memory.max": "1000000\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    with pytest.raises(UserError, match="GiB free"):
        anadrome.train(facts, device="cpu", **SHORT)


def test_fine_tuning_leaves_the_given_model_alone(trained):
    before = trained.lm.model.lm_head.weight.clone()
    tuned = anadrome.train(
        [("Ann Levi Peters", "son", "Joe Levi Peters")], model=trained, objective="ntp", steps=60, lr=1e-3
    )
    assert tuned.checks[-1].train == 1 and torch.equal(trained.lm.model.lm_head.weight, before)


def test_checks_reach_jsonl_and_tensorboard(tmp_path, facts):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    anadrome.train(facts, tmp_path, tensorboard=True, probe_checks=True, **SHORT)
    lines = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for name in ("loss", "bilinear"):
        assert sorted((e.step, e.value) for e in events.Scalars(name)) == [
            (c["step"], pytest.approx(c[name])) for c in lines
        ]


def test_batched_muon_equals_torchs_own():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in ((8, 24), (24, 8), (8, 8))]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    optimizers = Muon(ours, 0.1), torch.optim.Muon(theirs, 0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for group in optimizers[0].param_groups:
        group["lr"] = 0.1
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    # torch orthogonalises in bfloat16.
    torch.testing.assert_close(ours, theirs, atol=0.01, rtol=0)


def command(tmp_path, facts, *launcher, **environment):
    write_folder(facts, tmp_path / "facts")
    options = [f"--{name}={value}" for name, value in SHORT.items()]
    arguments = ["-m", "anadrome", "train", tmp_path / "facts", "--out", tmp_path / "out", "--parts=2", *options]
    extra = environment.pop("extra", [])
    done = subprocess.run(
        [sys.executable, *launcher, *arguments, *extra], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done, [json.loads(line)["loss"] for line in (tmp_path / "out" / "metrics.jsonl").read_text().splitlines()]


def test_two_processes_give_the_loss_of_one(tmp_path, facts):
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    _, losses = command(tmp_path, facts, *launcher, GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    alone = anadrome.train(facts, parts=2, **SHORT)
    assert losses == pytest.approx([check.loss for check in alone.checks], rel=1e-4)
    assert losses[-1] < losses[0]


def test_training_goes_on_without_a_compiler(tmp_path, facts):
    done, losses = command(
        tmp_path, facts, extra=["--compile"], CXX="/no/compiler", TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "cache")
    )
    assert "goes on without it" in done.stderr and len(losses) == 4


def test_compiled_training_gives_the_plain_loss(facts):
    plain = anadrome.train(facts, objective="ntp", **SHORT)
    # Tracing is what can go wrong in our code. Generating C++ from the trace would take minutes more.
    graphs = []
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        compiled = anadrome.train(facts, objective="ntp", compile=True, **SHORT)
    assert any("softmax" in graph.code for graph in graphs)
    assert [c.loss for c in compiled.checks] == pytest.approx([c.loss for c in plain.checks], rel=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("objective", ["ntp", "mlm", "coupled"])
def test_training_on_cuda_follows_the_cpu(facts, objective):
    cpu, cuda = (anadrome.train(facts, objective=objective, device=device, **SHORT) for device in ("cpu", "cuda"))
    assert cuda.checks[-1].loss == pytest.approx(cpu.checks[-1].loss, rel=0.05)
