"""How a user's model responds to its inputs. Only the Python API uses this: the monitor never loads a model."""
