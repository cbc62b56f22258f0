import csv
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats

import dqnlab
from dqnlab.training import evaluator
from dqnlab.training.values import predicted_value
from dqnlab.viz import curves
from dqnlab.viz.comparison import Comparison
from dqnlab.viz.options import FigureOptions
from support import FIXTURES, QUICK, final_tensors, trained

SMALL = {"preset": "zoo", "net_arch": [8], "batch_size": 8, "steps": 400, "eval_every": 100} | QUICK


def made_up(scores, measure="return", shortest=None):
    history = [{"steps": 10 * (i + 1), "seconds": i + 1, "score": score} for i, score in enumerate(scores)]
    run = {"seed": 0, "solved": True, "target": None, "ending": "stopping rule", "env_steps": 10 * len(scores)}
    return run | {"measure": measure, "history": history, "evaluation": {"shortest_path": shortest}}


def test_formats_labels_and_numbers(cli):
    runs = [dqnlab.train("CartPole-v1", seed=seed, out=f"a/seed-{seed}", **SMALL) for seed in range(3)]
    outs = [word for form in ("svg", "pdf", "csv", "PNG") for word in ("--out", f"figures/f.{form}")]
    labels = "--title", "$x^$ <b>", "--ylabel", "y & $", "--size", 4, 3
    assert cli("compare", "_$a^$=a", "@b=a/seed-0", "--panels", "score", *labels, *outs).code == 0
    texts = {"".join(text.itertext()) for text in ElementTree.parse("figures/f.svg").iterfind(".//{*}text")}
    assert {"$x^$ <b>", "y & $", "_$a^$", "@b"} <= texts
    assert Path("figures/f.pdf").read_bytes().startswith(b"%PDF") and Image.open("figures/f.PNG").size == (520, 390)
    rows = list(csv.DictReader(Path("figures/f.csv").read_text().splitlines()))
    scores = [run.history[0]["score"] for run in runs]
    expected = [np.mean(scores), *stats.ttest_1samp(scores, 0).confidence_interval()]
    assert [float(rows[0][name]) for name in ("y", "low", "high")] == pytest.approx(expected)
    assert rows[-1]["group"] == "'@b"

    numbers = pd.DataFrame(dqnlab.plot(runs[0]).numbers())
    assert set(numbers["panel"]) == {"score", "return", "loss", "epsilon", "value"}
    assert numbers.query("panel == 'value' and line == 'mean'")["y"].tolist() == [*pd.DataFrame(runs[0].history).value]
    assert {name: len(group) for name, group in dqnlab.compare({"k=1": runs, 2: runs[0]}).groups.items()} == {
        "k=1": 3,
        "2": 1,
    }
    assert "Wrote plot.png" in cli("plot", FIXTURES / "run-1", "--panels", "value,loss", "--smooth", 3).out
    assert cli("plot", "a", "--out", "a.jpg").refused(".svg") and cli("plot", "a", "--size", 1, 1).refused("size")


def test_nothing_is_drawn_past_the_end_of_a_run():
    options = FigureOptions(["score"], band="range")
    comparison = Comparison({"a": [made_up([1, 5]), made_up([3, 3, 7, 9])]}, options)
    means = [tuple(row.values())[3:] for row in comparison.numbers() if row["line"] == "mean"]
    assert means == [(10, 2, 1, 3), (20, 4, 3, 5)]
    later = {tuple(point) for line in comparison.figure().axes[0].lines for point in line.get_xydata() if point[0] > 20}
    assert later == {(30, 7), (40, 9)}


def test_a_mazes_curve_begins_before_its_path_arrives():
    run = made_up([None, 40, None, 20], "steps to the goal", shortest=20)
    assert curves.curve(run, "score").y.tolist() == [0, 0.5, 0.5, 1]


def test_smoothing_neither_shifts_a_curve_nor_moves_its_ends():
    assert curves.smoothed(np.arange(6.0), 5).tolist() == [0, 1, 2, 3, 4, 5]
    assert curves.smoothed(np.array([0, 0, 3.0, 0, 0]), 3).tolist() == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "CartPole-v1"},
        {"env": "CartPole-v1", "preset": "default"},
        {"env": "Match-v0", "env_kwargs": {"as_dict": True}},
        {"env": "Match-v0", "tabular": True, "net_arch": [], "learning_rate": 0.5},
    ],
)
def test_the_predicted_value_is_the_networks_and_changes_no_bit(settings, monkeypatch):
    settings = (
        {name: value for name, value in SMALL.items() if name != "quiet"}
        | {"steps": 64, "early_stop": False}
        | settings
    )
    trainer = trained(**settings | {"steps": 400, "buffer_size": 64, "learning_starts": 50, "average_steps": 0})
    learner, exported = trainer.learner, trainer.export(trainer.snapshot())
    stored = learner.replay_buffer._get_samples(np.arange(64))
    with torch.no_grad():
        expected = exported.q_net(stored.observations).gather(1, stored.actions.long()).mean().item()
    assert predicted_value(learner) == pytest.approx(expected, rel=1e-3) and expected
    settings["eval_every"] = 16
    with_values = dqnlab.train(**settings, quiet=True)
    monkeypatch.setattr(evaluator, "predicted_value", lambda _: 0.0)
    assert final_tensors(dqnlab.train(**settings, quiet=True)) == final_tensors(with_values)
