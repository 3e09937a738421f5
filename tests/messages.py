"""Kafka messages with no broker, and what a configuration reads from them."""

import json

from confluent_kafka import Message

from consumers.kafka.fetched import Fetched
from consumers.records import Reason
from monitor.config import build_config
from monitor.decoders import Decoders

RECORD_MS = 1_772_366_460_000


def message(value, headers=None, key=None, partition=0, offset=0, time_ms=RECORD_MS):
    """Anything but bytes is sent as JSON."""
    value, key = (each if each is None or type(each) is bytes else json.dumps(each).encode() for each in (value, key))
    pairs = [(name, text.encode() if type(text) is str else text) for name, text in dict(headers or {}).items()]
    return Message("topic", partition, offset, key, value, pairs or None, timestamp=(1, time_ms))


def batch(*messages):
    return Fetched.of("topic", [each if isinstance(each, Message) else message(each) for each in messages])


def config_of(registry=None, **models):
    """Every model's predictions, and its labels if it has that table, are on the topic of `batch`."""
    tables = {}
    for name, model in models.items():
        tables[name] = {"assume_calibrated": True, "predictions": {"topic": "other"}} | model
        tables[name] |= {kind: {"topic": "topic"} | model[kind] for kind in ("predictions", "labels") if kind in model}
    return build_config({"models": tables, "registry": registry or {}})


def decoded(messages, registry=None, **model):
    """What the last reader of the topic gets, for a model named churn. Predictions keep their ids."""
    model = model if "labels" in model else model | {"labels": {"topic": "other"}}
    return list(Decoders.of_all_models(config_of(registry, churn=model)).decode(batch(*messages)).values())[-1]


def faults(result):
    return [(Reason(reason).name.lower(), fault) for _, reason, fault in result.rejects()]
