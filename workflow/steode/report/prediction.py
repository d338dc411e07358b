"""Does the model predict? A phenotype's verdict, scores and their figures."""

from typing import Any

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, roc_curve

from steode.report import figures
from steode.report.folder import Folder, Row
from steode.samples import MEASURED

METRICS = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
    "r2": "R\N{SUPERSCRIPT TWO}",
}
VARIABLES = MEASURED | {"structural": "missing DWI", "signal_sd": "signal gain"}
VARIABLES["mean_fd (table)"] = MEASURED["mean_fd"]


def score_label(about: Row) -> str:
    name = about["Phenotype"]
    return (
        "AUC (higher is better)" if about["Classes"] else f"Mean absolute error (units of {name})"
    )


def _class_figures(folder: Folder, rows: list[Row], classes: list[str]) -> None:
    observed, predicted = (
        np.array([row[key] for row in rows]) for key in ("observed", "predicted")
    )
    roc, calibration = [], []
    for name in (name for name in classes[len(classes) == 2 :] if name in observed):
        truth, chance = observed == name, [row[f"probability_{name}"] for row in rows]
        false, true, _ = roc_curve(truth, chance)
        roc += [
            {"class": name, "false_rate": x, "true_rate": y}
            for x, y in zip(false, true, strict=True)
        ]
        seen, said = calibration_curve(
            truth, chance, n_bins=min(10, max(2, len(rows) // 15)), strategy="quantile"
        )
        calibration += [
            {"class": name, "predicted": x, "observed": y} for x, y in zip(said, seen, strict=True)
        ]
    labels = "False positive rate", "True positive rate"
    folder.save(
        "roc", figures.lines(roc, "false_rate", "true_rate", "class", labels, diagonal=True), roc
    )
    labels = "Predicted probability", "Observed share"
    chart = figures.lines(calibration, "predicted", "observed", "class", labels, diagonal=True)
    folder.save("calibration", chart, calibration)
    counts = confusion_matrix(observed, predicted, labels=classes)
    cells = [
        {"observed": classes[a], "predicted": classes[b], "count": n}
        for (a, b), n in np.ndenumerate(counts)
    ]
    folder.save(
        "confusion",
        figures.grid(counts, classes, classes, ("Predicted", "Observed", "Predictions")),
        cells,
    )


def _prediction_figures(folder: Folder, about: Row, model: str) -> None:
    """Of one model, on the labelled people whom it has not seen."""
    classes = list(about["Classes"] or ())
    rows = folder.rows("predictions", *("observed", "predicted") * bool(classes))
    known = {row["participant_id"] for row in rows if row.get("in_training", "no") != "no"}
    rows = [row for row in rows if row["model"] == model and row["participant_id"] not in known]
    rows = [
        row
        for row in rows
        if (row["observed"] in classes if classes else row["observed"] > -np.inf)
    ]
    if len({row["observed"] for row in rows}) < 2:
        return
    if classes:
        _class_figures(folder, rows, classes)
    else:
        pairs = ([row[key] for row in rows] for key in ("observed", "predicted"))
        folder.save("predictions", figures.agreement(next(pairs), next(pairs), about["Phenotype"]))


def _bounded(rows: list[Row]) -> list[Row]:
    """Intervals cut to the values that their metric can take."""
    for row in rows:
        most = 1 if row["metric"] not in ("mae", "rmse") else np.inf
        row["low"], row["high"] = (
            max(row["low"], 0 if row["metric"] != "r2" else -np.inf),
            min(row["high"], most),
        )
    return rows


def section(folder: Folder) -> dict[str, Any]:
    about, summary, by_fold = (
        folder.about("scores"),
        _bounded(folder.rows("summary")),
        folder.rows("scores"),
    )
    for row in summary:
        key = row["model"], row["metric"]
        row["points"] = [one["value"] for one in by_fold if (one["model"], one["metric"]) == key]
        row["sd"] = np.ma.masked_invalid(row["points"]).std(ddof=1) or 0.0
    metric = summary[0]["metric"]
    leading = {row["model"]: row for row in summary if row["metric"] == metric}
    folder.save("summary", figures.intervals(list(leading.values()), score_label(about)))
    _prediction_figures(folder, about, summary[0]["model"])
    if curve := folder.rows("lambda"):
        folder.save(
            "lambda", figures.lines(curve, "lambda", "mean", None, ("Lambda", score_label(about)))
        )
    tested = [row for row in folder.rows("confounds") if row["p"] >= 0]
    return {
        "folder": folder,
        "about": about,
        "confounds": [
            VARIABLES.get(r["variable"], r["variable"])
            for r in tested
            if r["p"] < 0.05 / len(tested)
        ],
        "sites": [row for row in folder.rows("sites") if row["metric"] == metric],
        "metric": METRICS[metric],
        "leading": leading,
        "first": summary[0],
        "others": [name for name, row in leading.items() if row["beats_dummy"] == "yes"],
        "metrics": {row["metric"]: METRICS[row["metric"]] for row in summary},
        "cells": {(row["model"], row["metric"]): row for row in summary},
    }


def applied_section(folder: Folder) -> dict[str, Any]:
    about, scores = folder.about("scores"), _bounded(folder.rows("scores"))
    leading = [row for row in scores if row["metric"] == scores[0]["metric"]]
    if leading:
        _prediction_figures(folder, about, leading[0]["model"])
    metric = METRICS[leading[0]["metric"]] if leading else None
    return {"folder": folder, "about": about, "scores": leading, "metric": metric}
