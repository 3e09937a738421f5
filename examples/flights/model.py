"""A plain model: the share of large planes on the airline's route, or else at the airline, or else on all flights."""

import json
from pathlib import Path

import pandas as pd


def fit(version: str, flights: pd.DataFrame) -> None:
    labels = flights["label"]
    shares = {
        "routes": labels.groupby(_routes(flights)).mean().to_dict(),
        "carriers": labels.groupby(flights["carrier"]).mean().to_dict(),
        "overall": labels.mean(),
    }
    Path(f"{version}.json").write_text(json.dumps(shares))


def predict(version: str, flights: pd.DataFrame) -> pd.Series:
    shares = json.loads(Path(f"{version}.json").read_text())
    by_carrier = flights["carrier"].map(shares["carriers"]).fillna(shares["overall"])
    return _routes(flights).map(shares["routes"]).fillna(by_carrier)


def accuracy(scored: pd.DataFrame) -> float:
    return ((scored["score"] >= 0.5) == scored["label"]).mean()


def _routes(flights: pd.DataFrame) -> pd.Series:
    return flights["carrier"] + flights["origin"] + flights["dest"]
