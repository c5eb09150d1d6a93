"""Errors that a user can act on. Each message names the cause and, where there is one, the fix."""


class ShipperError(Exception):
    """The work failed or is incomplete."""

    exit_code = 1


class ConfigError(ShipperError):
    """A setting, option or definition is wrong."""

    exit_code = 2


class InputError(ShipperError):
    """A file cannot be read, or is not what it should be."""


class OutputError(ShipperError):
    """An output cannot take documents now. The documents are not at fault, so they are sent again."""
