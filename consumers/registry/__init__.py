"""Binary payloads: Avro and Protobuf through Confluent Schema Registry, and the Open Inference Protocol."""
