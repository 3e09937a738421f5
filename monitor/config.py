"""The configuration file, checked whole before anything starts. docs/configuration.md describes each setting."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from consumers.decoding.paths import steps
from consumers.registry.settings import RegistrySettings
from consumers.schema import MOST_CLASSES
from core.checks.settings import Check
from core.durations import duration_ms
from core.errors import InputError
from monitor.custom.settings import CustomMetric
from monitor.history.settings import HistorySettings
from monitor.toml_values import dotted, expanded
from monitor.topic_settings import Labels, Predictions, Topic
from monitor.triggers.settings import TriggerSettings
from monitor.worker_settings import WorkerSettings

DEFAULT_LISTEN = "127.0.0.1:8490"


class Model(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    predictions: Predictions = Predictions()
    labels: Labels = Labels()
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    reference: str | None = None
    reference_version: str | None = None
    assume_calibrated: bool = False
    classes: Annotated[tuple[str | int, ...], Meta(min_length=3, max_length=MOST_CLASSES)] | None = None
    positive: str | int | None = None
    windows: Annotated[tuple[str, ...], Meta(min_length=1, max_length=10)] = ("5m", "1h", "24h")
    segments: tuple[str, ...] = ()
    segment_metrics: tuple[str, ...] = ("accuracy", "roc_auc", "f1")
    features: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    categorical_features: tuple[str, ...] = ()  # those of `features` whose numbers are names, such as postcodes
    value_matrix: tuple[tuple[float, ...], ...] | None = None
    best_threshold_for: tuple[str, ...] = ()
    metrics: dict[str, CustomMetric] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    default_checks: bool | None = None
    tags: dict[str, str] = field(default_factory=dict)
    refit: bool = True
    refit_every: str | None = None
    max_versions: Annotated[int, Meta(ge=1)] = 100
    max_segments: Annotated[int, Meta(ge=0)] = 2000

    def __post_init__(self) -> None:
        if self.reference and self.assume_calibrated:
            raise InputError("set `reference` or `assume_calibrated`, not both")
        if self.classes and self.positive is not None:
            raise InputError("`positive` is for a binary model and `classes` for a multiclass one; set only one")
        _require_distinct("windows", [duration_ms(window) for window in self.windows])
        _require_distinct("segments", list(self.segments))
        _require_distinct("classes", [str(name) for name in self.classes or ()])
        is_shared = self.labels.topic and self.labels.topic == self.predictions.topic
        if is_shared and not (self.predictions.conditions and self.labels.conditions):
            raise InputError(
                "predictions and labels that share a topic each need a `filter`; "
                "for labels within predictions, leave out the labels' `topic`"
            )
        if self.refit_every:
            duration_ms(self.refit_every)
        _require_distinct("features", list(self.features))
        if strays := [name for name in self.categorical_features if name not in self.features]:
            raise InputError(f"`categorical_features` has {strays[0]!r}, which is not in `features`")
        for path in (*self.segments, *self.features):
            steps(path)

    def with_settings(self, settings: dict[str, Any]) -> "Model":
        document = msgspec.to_builtins(self)
        tables = {table: document[table] | settings.get(table, {}) for table in ("predictions", "labels")}
        return _converted(document | settings | tables, Model, "")


class Config(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Once loaded, its paths no longer depend on the working folder."""

    models: Annotated[dict[str, Model], Meta(min_length=1)]
    kafka: dict[str, str | int | float | bool] = field(default_factory=dict)
    registry: RegistrySettings = field(default_factory=dict)
    listen: str = DEFAULT_LISTEN
    state: str = "state"
    calibrators: str | None = None
    dead_letters: Topic | None = None
    workers: WorkerSettings | None = None
    standby: bool = False
    history: HistorySettings = field(default_factory=HistorySettings)
    triggers: TriggerSettings = field(default_factory=TriggerSettings)

    def __post_init__(self) -> None:
        listen_address(self.listen)
        if self.standby and not self.calibrators:
            raise InputError("a standby needs `calibrators` set to the same store as the first monitor's")
        if self.workers:
            listen_address(self.workers.listen)
            read = (each.topic for model in self.models.values() for each in (model.predictions, model.labels))
            if self.workers.topic in {*read, self.dead_letters, self.triggers.topic}:
                raise InputError(f"workers.topic: {self.workers.topic!r} has another use; batches need their own topic")

    def only(self, names: list[str]) -> "Config":
        return msgspec.structs.replace(self, models=dict(map(self.model_named, names)))

    @property
    def calibrator_location(self) -> str:
        return self.calibrators or str(Path(self.state) / "calibrators")

    def model_named(self, name: str | None) -> tuple[str, Model]:
        """With no name, the only one."""
        if name is None and len(self.models) == 1:
            return next(iter(self.models.items()))
        if name not in self.models:
            raise InputError(f"choose a model by name: the configuration has {', '.join(map(repr, self.models))}")
        return name, self.models[name]


_TABLES = {
    "predictions": Predictions,
    "labels": Labels,
    "triggers": TriggerSettings,
    "history": HistorySettings,
    "workers": WorkerSettings,
}
_HEADINGS: dict[type[Struct], str] = {
    Config: "above the first table",
    Model: "under [models.NAME]",
    Predictions: "under [models.NAME.predictions]",
    Labels: "under [models.NAME.labels]",
}


def load_config(path: Path, overrides: dict[str, Any] | None = None) -> Config:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        return build_config(expanded(document) | (overrides or {}), path.parent)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def build_config(document: dict[str, Any], folder: Path = Path()) -> Config:
    passed_through = (name for name in ("kafka", "registry") if isinstance(document.get(name), dict))
    document = document | {name: dotted(document[name]) for name in passed_through}
    if isinstance(models := document.get("models"), dict):
        document = document | {"models": {name: _model(name, table, folder) for name, table in models.items()}}
    config = _converted(document, Config, "")
    store = config.calibrators
    store = store if store is None or "://" in store else _beside(folder, store)
    return msgspec.structs.replace(config, state=_beside(folder, config.state), calibrators=store)


def listen_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(f"cannot listen on {text!r}: write HOST:PORT, such as {DEFAULT_LISTEN}")
    return host.strip("[]"), int(port)


def _model(name: str, table: Any, folder: Path) -> Model:
    for setting, kind in ("checks", Check), ("metrics", CustomMetric):
        named = table.get(setting) if isinstance(table, dict) else None
        for key, each in named.items() if isinstance(named, dict) else ():
            _converted(each, kind, f"models.{name}.{setting}.{key}")  # msgspec's own message would not name it
    model = _converted(table, Model, f"models.{name}")
    model = msgspec.structs.replace(model, metrics={key: each.beside(folder) for key, each in model.metrics.items()})
    if model.labels.topic and "label" not in table.get("predictions", {}):
        model = model.with_settings({"predictions": {"label": ""}})  # beside true labels, it is likely the decision
    served = {
        "predictions": model.predictions.serving(name),
        "labels": model.labels.serving(model.predictions.served_as or name),
    }
    return msgspec.structs.replace(model, **served, reference=model.reference and _beside(folder, model.reference))


def _converted(document: Any, kind: Any, where: str) -> Any:
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        fault, _, inner = str(error).partition(" - at `$")
        place = (where + inner.rstrip("`")).lstrip(".")
        if place.endswith("labels.sampling"):
            fault += "; choose `random`, `by_score` or `unknown`"
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", fault):
            fault = f"unknown setting `{unknown[1]}`{_advice(unknown[1], kind, inner.strip('.`'))}"
        fault = fault.replace("Object missing", "missing")
        raise InputError(f"{place}: {fault}" if place else fault) from None


def _advice(name: str, kind: Any, table: str) -> str:
    """Which table an unknown setting belongs in, or else the nearest name in its own."""
    own = _TABLES.get(table) if table else kind
    if own in _HEADINGS and (homes := [_HEADINGS[each] for each in _HEADINGS if name in each.__struct_fields__]):
        return f"; it belongs {' or '.join(homes)}"
    nearest = get_close_matches(name, own.__struct_fields__ if own else (), n=1)
    return f"; did you mean `{nearest[0]}`?" if nearest else ""


def _beside(folder: Path, path: str) -> str:
    return str((folder / Path(path).expanduser()).absolute())


def _require_distinct(setting: str, values: list[Any]) -> None:
    if len(set(values)) < len(values):
        raise InputError(f"`{setting}` names the same one twice")
