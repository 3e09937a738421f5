"""The `[registry]` table: properties of confluent-kafka's SchemaRegistryClient, passed through."""

from typing import TypeAlias

RegistrySettings: TypeAlias = dict[str, str | int | float | bool]
