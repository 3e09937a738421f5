"""From bytes to rows: Kafka and file sources, and decoding."""
