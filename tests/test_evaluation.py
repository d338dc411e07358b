"""Nothing leaks, intervals hold their level, and killed work resumes."""

import contextlib
import io
import weakref
from dataclasses import fields, replace

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from neuroCombat import neuroCombat
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from benchmarks.cohorts import networks
from steode_model import evaluation, training
from steode_model.adjustment import Adjustment
from steode_model.data import Networks
from steode_model.evaluation import cross_validate, permuted
from steode_model.folds import EvaluationError, check_design, draw_folds
from steode_model.registry import MODELS, make_model
from steode_model.scoring import beats, evaluate, p_value
from tests.helpers import lookalikes
from tests.planted import held_out, planted, quick


def contents(value):
    """Everything that a fitted object holds, as plain values."""
    if isinstance(value, torch.Tensor):
        return value.detach().numpy()
    if isinstance(value, list):
        return [contents(part) for part in value]
    if isinstance(value, weakref.ref):
        return None
    if isinstance(value, dict):
        return {key: contents(part) for key, part in value.items()}
    return contents(vars(value)) if hasattr(value, "__dict__") else value


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("name", MODELS)
def test_nothing_of_a_test_fold_reaches_its_model(name, task, monkeypatch):
    """The last fold's labels and data change; its model, transforms and all, must not."""
    random, groups, folds = np.random.default_rng(0), np.arange(24), np.arange(24) // 12
    y = groups % 2 if task == "classification" else random.random(24)
    adjusted = {"covariates": random.random((24, 2)), "sites": groups % 3}
    X = planted(0.5 * y, **adjusted if MODELS[name].adjusts else {})
    other = planted(np.ones(24), seed=1, covariates=random.random((24, 2)), sites=groups % 4)
    digests, evaluate_fold = [], evaluation._evaluate_fold

    def record_digest(model, *arguments):
        digests.append(joblib.hash(contents(model)))
        return evaluate_fold(model, *arguments)

    monkeypatch.setattr(evaluation, "_evaluate_fold", record_digest)
    before = cross_validate(quick(name, task=task), X, y, groups, folds).outputs
    for part in (field.name for field in fields(X) if getattr(X, field.name) is not None):
        getattr(X, part)[13:] = getattr(other, part)[13:]
    y[13:] = 1 - y[13:]
    after = cross_validate(quick(name, task=task), X, y, groups, folds).outputs
    assert digests[1] == digests[3]
    assert digests[0] != digests[2]
    np.testing.assert_allclose(after[0, 12], before[0, 12], atol=1e-6)  # nor of other test scans


@pytest.mark.parametrize("name", ["steode", "tangent"])
def test_grouped_folds_score_at_chance_where_ungrouped_ones_leak(name):
    people, y, series = map(
        np.array, zip(*lookalikes(np.random.default_rng(0), 40, 4, 20), strict=True)
    )
    X, model = networks(series, 2), make_model(name)
    grouped, ungrouped = (
        held_out(model, X, y, groups).outputs[0, :, 1] for groups in (people, None)
    )
    assert 0.25 < roc_auc_score(y == "b", grouped) < 0.7
    assert roc_auc_score(y == "b", ungrouped) > 0.9


@given(st.integers(0, 2**16), st.integers(10, 40), st.booleans())
def test_folds_keep_people_whole_and_hold_every_class(seed, size, continuous):
    random = np.random.default_rng(seed)
    people = np.repeat(np.arange(size), random.integers(1, 4, size))
    y = random.random(len(people)) if continuous else people < 5
    folds = draw_folds(y, people, 5, seed)
    assert set(folds) == set(range(5))
    assert all(len(set(folds[people == person])) == 1 for person in range(size))
    assert continuous or all(len(set(y[folds == fold])) == 2 for fold in range(5))


def test_given_folds_that_split_a_person_or_family_are_refused():
    people, y, fold = [f"p{n}" for n in range(12)], ["a", "b"] * 6, list("112233" * 2)
    check_design(y, people, 5, fold=fold)
    with pytest.raises(EvaluationError, match="p0 is in folds 1 and 3"):
        check_design(y, [*people[:-1], "p0"], 5, fold=fold)
    with pytest.raises(EvaluationError, match="group f is in folds 1 and 2"):
        check_design(y, people, 5, fold=fold, group=[None, "f", "f", *[None] * 9])


def test_chance_is_rarely_called_a_success():
    random, people, wins = np.random.default_rng(0), np.arange(30), 0
    y = people % 2
    for seed in range(60):
        X, folds = (
            Networks(nuisance=random.standard_normal((30, 30))),
            draw_folds(y, people, 3, seed),
        )
        outputs = cross_validate(make_model("nuisance"), X, y, people, folds).outputs
        score, guess = (evaluate(y, own, people, folds)["auc"] for own in (outputs, 0 * outputs))
        wins += beats("auc", score, guess)
    assert wins <= 3


def test_intervals_count_people_and_not_scans():
    random, people = np.random.default_rng(0), np.arange(40)
    y, outputs, folds = random.standard_normal(40), np.zeros((1, 40)), people % 4
    once = evaluate(y, outputs, people, folds)["mae"].interval()
    copies = (np.repeat(part, 5, axis=-1) for part in (y, outputs, people, folds))
    np.testing.assert_allclose(evaluate(*copies)["mae"].interval(), once)
    plain = 2.02 * np.abs(y).std(ddof=1) / 40**0.5
    assert once[2] - once[0] == pytest.approx(2**0.5 * plain, rel=0.1)


@given(st.integers(0, 2**16))
def test_permutations_move_whole_people_within_their_site(seed):
    random = np.random.default_rng(seed)
    people = random.permutation(np.repeat(np.arange(30), random.integers(1, 3, 30)))
    sites, y = people % 3, people * 1.0
    shuffled = permuted(y, people, sites, [seed])
    assert (shuffled != y).any()
    assert sorted(shuffled) == sorted(y)
    assert (shuffled % 3 == sites).all()
    assert len(set(zip(people, shuffled, strict=True))) == 30


def test_a_p_value_counts_ties_and_the_true_labels():
    assert p_value("auc", 0.7, [0.5, 0.6, 0.7]) == 2 / 4
    assert p_value("mae", 0.4, [0.5, 0.6, 0.7]) == 1 / 4


def test_harmonisation_is_neurocombats():
    random, sites = np.random.default_rng(0), np.repeat([0, 1, 2], [20, 12, 30])
    values = random.normal(sites[:, None], 1 + sites[:, None], (62, 40))
    values += random.standard_normal((3, 40))[sites]
    with contextlib.redirect_stdout(io.StringIO()):
        expected = neuroCombat(values.T, pd.DataFrame({"site": sites}), "site")["data"].T
    X = Networks(sites=sites)
    adjust = Adjustment(values, X)
    np.testing.assert_allclose(adjust(values, X), expected, atol=1e-3)
    np.testing.assert_allclose(adjust(values, replace(X, sites=sites + 9)), values)  # unseen


def test_covariates_are_removed_with_the_training_scans_slopes():
    random = np.random.default_rng(0)
    covariates, values = random.normal(50, 9, (40, 2)), random.standard_normal((40, 5))
    X, linear = (
        Networks(covariates=covariates),
        LinearRegression().fit(covariates[:30], values[:30]),
    )
    expected = values[30:] - linear.predict(covariates[30:]) + values[:30].mean(axis=0)
    found = Adjustment(values[:30], X[:30])(values[30:], X[30:])
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("name", ["steode", "tangent", "svm"])
def test_harmonisation_takes_away_a_score_that_the_site_gave(name):
    random, sites = np.random.default_rng(0), np.arange(120) % 2
    y = np.where(random.random(120) < 0.9, sites, 1 - sites)
    series = random.standard_normal((120, 100, 8))
    series[1::2] += random.standard_normal((60, 100, 1))
    plain, harmonised = (
        roc_auc_score(
            y, held_out(make_model(name), networks(series, 2, **parts), y).outputs[0, :, 1]
        )
        for parts in ({}, {"sites": sites})
    )
    assert plain > 0.8 > 0.65 > harmonised


@pytest.mark.parametrize("name", ["steode_paper", "lstm"])
def test_training_resumes_within_a_fold_to_the_same_result(name, tmp_path, monkeypatch, caplog):
    y = np.arange(24) % 2
    arguments = quick(name, epochs=6), planted(0.5 * y), y, np.arange(24), np.arange(24) // 8
    undisturbed = cross_validate(*arguments).outputs

    def die(message, *values):
        if (tmp_path / "2.pt").exists() and values[0] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "REPORT_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(training.log, "info", die)
        with pytest.raises(KeyboardInterrupt):
            cross_validate(*arguments, progress=tmp_path)
    caplog.set_level("INFO")
    np.testing.assert_array_equal(
        cross_validate(*arguments, progress=tmp_path).outputs, undisturbed
    )
    assert caplog.messages[:2] == ["fold 1 of 3 was done before", "resuming after epoch 3"]
