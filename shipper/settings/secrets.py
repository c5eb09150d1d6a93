"""Secrets come from a file or the environment, so that no setting holds one."""

import os
from pathlib import Path
from typing import NamedTuple, TextIO

from shipper.errors import ConfigError

# The CONDOR_SHIPPER_* variables that hold a secret and not a setting.
VARIABLES = (
    PASSWORD := "CONDOR_SHIPPER_PASSWORD",
    API_KEY := "CONDOR_SHIPPER_API_KEY",
    TOKEN := "CONDOR_SHIPPER_TOKEN",
    INFLUXDB_PASSWORD := "CONDOR_SHIPPER_INFLUXDB_PASSWORD",
    INFLUXDB_TOKEN := "CONDOR_SHIPPER_INFLUXDB_TOKEN",
)

_LONGEST_CHARACTERS = 65536


def open_credential(path: Path, setting: str) -> TextIO:
    """A relative name is that of a systemd credential, when the unit has any."""
    folder = Path(os.environ.get("CREDENTIALS_DIRECTORY", ""))
    try:
        return (folder / path).open(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        # The name is left out: people put the secret itself there.
        hint = "" if path.is_absolute() else f" It is looked for in {folder.absolute()}; or give a full path."
        raise ConfigError(f"Cannot read the file that {setting} names: {error.strerror}.{hint}") from None


class Secret(NamedTuple):
    """Where a secret is kept. It is read at each use, so a new one takes effect at once."""

    variable: str
    file: Path | None
    setting: str  # the one that names `file`

    @property
    def given(self) -> bool:
        return self._in_environment or self.file is not None

    @property
    def source(self) -> str:
        return self.variable if self._in_environment else self.setting

    @property
    def _in_environment(self) -> bool:
        return bool(os.environ.get(self.variable))

    def read(self) -> str:
        text = os.environ.get(self.variable) or self._file_text()
        secret = text.strip()
        if not secret:
            raise ConfigError(f"The secret in {self.source} is empty.")
        if not secret.isprintable() or len(text) > _LONGEST_CHARACTERS:
            raise ConfigError(f"The secret in {self.source} must be one line of UTF-8 text, under 64 kB.")
        return secret

    def _file_text(self) -> str:
        if self.file is None:
            raise ConfigError(f"A secret is missing: set {self.setting} or {self.variable}.")
        with open_credential(self.file, self.setting) as file:
            return file.read(_LONGEST_CHARACTERS + 1)
