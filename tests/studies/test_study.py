import csv
import shutil
from dataclasses import replace

import pytest
from scipy.stats import linregress

import anadrome
from anadrome import UserError
from anadrome.facts.generators.family import family
from anadrome.lm.scratch import new_model
from anadrome.reporting.folder import read_results
from anadrome.results import GENERALISATION, Score
from anadrome.settings import DataSettings
from anadrome.studies.grid import read_study, reseeded, spread, with_facts
from anadrome.studies.local import count_workers
from anadrome.studies.presets import PRESETS
from anadrome.studies.regression import regress
from anadrome.studies.standings import gather

STUDY = """
objective = "ntp"
[data]
size = 6
[train]
steps = 150
batch = 60
layers = 2
width = 32
lr = 0.01
checks = 2
probe_checks = true
[probing]
jacobians = [1, 2]
sample_sizes = [3]
attention_heads = true
untrained = false
[trials]
edits = 6
probe_edits = 1
edit_relation = "husband"
[grid]
"""


def study_file(tmp_path, grid):
    (tmp_path / "sweep.toml").write_text(STUDY + grid)
    return tmp_path / "sweep.toml"


def test_a_tiny_study_draws_every_figure_and_is_not_run_twice(tmp_path):
    path, out = study_file(tmp_path, "weight_decay = [0, 0.3, 1]"), tmp_path / "out"
    result = anadrome.study(path, out)
    assert not result.failures and read_results(out).to_json() == result.to_json()
    wanted = (
        "fig2-graph fig2-weight-decay fig3-probes fig4-algebra fig5b-edits fig5c-regression fig5d-layers fig6-learning"
    )
    wanted += " fig7-sample-sizes fig8-linear fig9-translational fig10-bilinear fig11-edit-metrics"
    wanted += " attention-heads probe-after-edit reverse-accuracy distances"
    assert {p.name for p in (out / "figures").iterdir()} == {
        f"{n}.{kind}" for n in wanted.split() for kind in ("svg", "pdf")
    }
    assert all(f'id="{name}"' in (out / "report.html").read_text() for name in wanted.split())
    with (out / "probes.csv").open() as file:
        assert len(list(csv.DictReader(file))) == sum(len(audit.probing.scores) for audit in result.audits)

    for model in out.glob("runs/*/model"):
        shutil.rmtree(model)
    assert anadrome.study(path, out) == result and not list(out.glob("runs/*/model"))
    path.write_text(path.read_text().replace("steps = 150", "steps = 151"))
    with pytest.raises(UserError, match="different steps"):
        anadrome.study(path, out)


def test_a_crash_fails_one_run_and_is_named(tmp_path):
    class Crash(anadrome.Objective):
        name = "crash"

        def loss(self, lm, examples, rng):
            import os

            os._exit(9)

    settings = replace(read_study("tiny"), probes=("bilinear",), grid={"objective": [Crash(), "ntp"]})
    result = anadrome.study(settings, tmp_path)
    assert [audit.name for audit in result.audits] == ["ntp"] and "status 9" in result.failures["crash"]
    assert "<b>crash</b> failed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("weight_decy = [1]", "Did you mean 'weight_decay'"),
        ('objective = ["npt"]', "Did you mean 'ntp'"),
        ('seed = ["x"]', "seed"),
        ("seed = [1, 1]", "same name"),
        ("seed = []", "0 runs"),
        ("[evaluation]\nquerys = 3", "Did you mean 'queries'"),
    ],
)
def test_mistakes_are_found_before_any_run(tmp_path, grid, message):
    with pytest.raises(UserError, match=message):
        anadrome.study(study_file(tmp_path, grid), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dry_run_trains_nothing(tmp_path):
    result = anadrome.study(study_file(tmp_path, "seed = [0, 1]"), tmp_path / "out", dry_run=True)
    assert [(run.steps, run.tokens) for run in result.runs] == [(150, 150 * 60 * 9)] * 2
    assert result.runs[0].seconds > 0 and not (tmp_path / "out").exists()


def test_the_papers_sweep_is_27_runs_of_206_million_parameters():
    import torch

    class NeoXTokenizer:
        bos_token_id = eos_token_id = 0

        def __len__(self):
            return 50_277

    specs = spread(read_study("bilinear-paper"))
    assert len({(spec.train.weight_decay, spec.train.seed) for spec in specs}) == 27
    assert specs[0].facts.train == family(1000).train
    shape = {name: getattr(specs[0].train, name) for name in ("layers", "width", "heads")}
    with torch.device("meta"):
        assert round(new_model(NeoXTokenizer(), **shape).num_parameters() / 1e6) == 206


def test_the_regression_leaves_out_models_trained_for_the_probe(trained):
    base = anadrome.audit(trained, probes=["bilinear"], edits=2, untrained=False, baselines=False)

    def model(x, y, by_construction=False):
        scores = [replace(base.probing.best("bilinear"), score=Score(x, 0, 1, 1))]
        probing = replace(base.probing, scores=scores, by_construction=by_construction)
        return replace(base, probing=probing, trials=replace(base.trials, best={GENERALISATION: Score(y, 0, 1, 1)}))

    xs, ys = [0.1, 0.3, 0.6, 0.7, 0.9], [0.1, 0.2, 0.6, 0.5, 0.9]
    found = regress([*map(model, xs, ys), model(1, 0, by_construction=True)])
    assert (found.models, found.r_squared) == (5, pytest.approx(linregress(xs, ys).rvalue ** 2))
    assert 0 < found.slope_interval[0] < found.slope < found.slope_interval[1]
    assert regress([model(0.1, 0.2), model(0.5, 0.6)]) is None


@pytest.mark.parametrize("name", sorted(PRESETS.keys() - {"bilinear-paper"}))
def test_every_preset_spreads_into_runs_of_its_own_names(name):
    specs = spread(read_study(name))
    assert len({spec.folder_name for spec in specs}) == len(specs) > 1


def test_the_showdown_takes_a_users_facts_and_groups_its_seeds(tmp_path, facts):
    (tmp_path / "mine.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts.whole))
    specs = spread(with_facts(read_study("showdown"), str(tmp_path / "mine.tsv"), DataSettings()))
    mine = [spec for spec in specs if spec.group == "coupled mine"]
    assert len(specs) == 57 and [spec.train.seed for spec in mine] == [0, 1, 2]
    assert len({spec.facts.fingerprint for spec in mine}) == 3 and all(spec.facts.test for spec in mine)


def test_the_showdown_trains_the_very_models_of_bilinear_small():
    shown = [spec for spec in spread(read_study("showdown")) if spec.group == "ntp bilinear-small"]
    swept = [spec for spec in spread(read_study("bilinear-small")) if spec.group == "ntp weight_decay=3.5"]
    assert len(shown) == 3
    assert [(spec.train, spec.facts.fingerprint) for spec in shown] == [(s.train, s.facts.fingerprint) for s in swept]


def test_a_further_grid_adds_its_runs_and_takes_a_new_seed_too(tmp_path):
    study = read_study(study_file(tmp_path, "lr = [0.1, 0.2]\n[[also]]\nheads = [1]\nseed = [3, 4]"))
    assert [(spec.train.lr == 0.2, spec.train.heads, spec.train.seed) for spec in spread(study)[1:]] == [
        (True, 4, 0),
        (False, 1, 3),
        (False, 1, 4),
    ]
    assert [spec.train.seed for spec in spread(reseeded(study, 7))] == [7] * 3


def test_a_standing_is_the_mean_over_seeds_with_their_spread(trained):
    base = anadrome.audit(trained, probes=["none"], edits=0, baselines=False, ranked=0)

    def run(value):
        trials = replace(base.trials, best={GENERALISATION: Score(value, value - 0.01, value + 0.01, 10, 0.1)})
        return replace(base, name=str(value), group="one", trials=trials)

    (standing,) = gather("study", [run(0.4), run(0.5), run(0.6)]).standings
    assert (standing.seeds, standing.edit_carries.count) == (3, 30)
    assert (standing.edit_carries.value, standing.edit_carries.high) == pytest.approx((0.5, 0.748), abs=1e-3)


@pytest.mark.parametrize(("width", "workers"), [(64, 8), (512, 2)])
def test_only_small_models_share_a_gpu(monkeypatch, width, workers):
    tiny = PRESETS["tiny"]()
    runs = spread(replace(tiny, train=replace(tiny.train, width=width), grid={"seed": list(range(20))}))
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 16)
    monkeypatch.setattr("torch.accelerator.is_available", lambda: True)
    monkeypatch.setattr("torch.accelerator.device_count", lambda: 2)
    assert count_workers(runs, None) == workers
