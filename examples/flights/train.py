"""Trains a version of the model. Writes it, and its scores on flights that it was not trained on."""

import argparse
import json
from datetime import datetime
from pathlib import Path

import model
import pandas as pd
from flights import DELTA, INPUTS, SERVED, TRAINING_MONTHS, read_flights


def first_flights() -> pd.DataFrame:
    flights = read_flights(TRAINING_MONTHS)
    return flights[flights["carrier"] != DELTA]


def flights_named_by(trigger: Path) -> pd.DataFrame:
    period = json.loads(trigger.read_text())["data"]["retrain_on"]
    start, end = (datetime.fromisoformat(period[edge]).timestamp() for edge in ("start", "end"))
    served = pd.read_csv(SERVED)
    return served[served["timestamp"].between(start, end)]


def train(version: str, flights: pd.DataFrame) -> None:
    training = flights.sample(frac=0.6, random_state=0)
    model.fit(version, training)
    held_out = flights.drop(training.index)[[*INPUTS, "label"]]
    held_out["score"] = model.predict(version, held_out)
    held_out.to_csv(f"{version}-holdout.csv", index=False)
    print(f"accuracy of {version} on held-out flights: {model.accuracy(held_out):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("--trigger", type=Path, help="train on the period that this event names")
    options = parser.parse_args()
    train(options.version, flights_named_by(options.trigger) if options.trigger else first_flights())


if __name__ == "__main__":
    main()
