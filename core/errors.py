"""The one error that is the user's to fix."""


class InputError(ValueError):
    """Bad configuration or data. The message is one line that names the cause."""
