import numpy as np
import pandas as pd

from monitor.calibration.references import schema_of
from monitor.calibration.supply import ReplaySupply
from monitor.config import Model


def test_the_advice_names_a_version_that_the_reference_writes_as_a_decimal(tmp_path):
    rows = pd.DataFrame({"score": np.linspace(0.01, 0.99, 200), "label": np.arange(200) % 2, "version": "7.0"})
    rows.to_parquet(path := tmp_path / "holdout.parquet")
    supply = ReplaySupply("m", model := Model(reference=str(path)), schema_of(model), [], None)
    assert supply.get("7") is None
    assert "the reference has '7.0'" in supply.advice("7")
    assert "7.0" not in supply.advice("8")
