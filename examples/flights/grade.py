"""Prints how often the served predictions were right, from the labels that the monitor never saw."""

import pandas as pd
from flights import DELTA, SERVED
from model import accuracy

served = pd.read_csv(SERVED).dropna()  # the last line may be half written
is_launched = (served["carrier"] == DELTA).cummax()
for (version, has_delta), flights in served.groupby(["version", is_launched]):
    print(f"{version} {'with' if has_delta else 'without'} Delta: {accuracy(flights):.2f}")
