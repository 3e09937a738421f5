"""`check`: what `run` would make of the topics, and which settings would do better. It changes nothing."""
