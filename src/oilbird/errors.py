"""Expected failures. The command prints each as one line; anything else is a bug."""


class OilbirdError(Exception):
    """The message names the cause, the file where there is one, and the remedy."""


class InputError(OilbirdError):
    """A recording, trajectory, map or setting cannot be used."""


class OutputError(OilbirdError):
    """A result cannot be written where it was asked for."""
