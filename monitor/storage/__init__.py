"""The running monitor's state: what is stored, how it is committed, and its backups."""
