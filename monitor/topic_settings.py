"""The settings of a model's two topics: where its predictions and labels are, and how to read them."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from consumers.schema import Fields, LabelFields, Source, Wanted
from core.durations import duration_ms
from core.errors import InputError
from core.labels.settings import LabelPolicy

Topic = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]


class Predictions(Fields, frozen=True, forbid_unknown_fields=True, kw_only=True):
    topic: Topic | None = None


class Labels(Source, frozen=True, forbid_unknown_fields=True, kw_only=True):
    kind: ClassVar[str] = "labels"

    topic: Topic | None = None
    deleted: dict[str, Wanted] = {}  # noqa: RUF012 - msgspec copies it
    sampling: Literal["unknown", "random", "by_score"] = "unknown"
    maturity: str | None = None
    positives_only: bool = False
    horizon: str | None = None
    max_held: Annotated[int, Meta(ge=100)] = 50_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.positives_only and not self.maturity:
            raise InputError("`positives_only` needs `maturity`: the age at which no label means negative")
        if not (self.label or self.positives_only):
            raise InputError("labels need a `label` field, unless `positives_only` is set")
        policy = self.policy(is_joined=True)
        if (policy.maturity_ms or 0) > policy.horizon_ms:
            raise InputError("`horizon` must be at least `maturity`, or predictions go before their labels come")
        for path in self.deleted:
            self.choice(path)

    def fields(self, of_predictions: Fields) -> LabelFields:
        settings = {name: getattr(self, name) for name in (*Source.__struct_fields__, "deleted")}
        return LabelFields(**settings, version=None, score_classes=of_predictions.score_classes)

    def policy(self, is_joined: bool) -> LabelPolicy:
        maturity_ms = duration_ms(self.maturity) if self.maturity else None
        horizon_ms = duration_ms(self.horizon) if self.horizon else max(LabelPolicy.horizon_ms, maturity_ms or 0)
        return LabelPolicy(self.sampling, maturity_ms, self.positives_only, horizon_ms, is_joined)
