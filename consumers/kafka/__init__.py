"""Reading from Kafka and writing to it, with no record lost or repeated unnoticed."""
