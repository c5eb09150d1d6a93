"""Small files of state, each replaced whole or not at all."""

import os
import zlib
from pathlib import Path
from typing import Any

import orjson

from shipper.disk import private, sync
from shipper.errors import ConfigError

FORMAT_VERSION = 1


class DamagedError(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged")
        self.written_seconds = path.stat().st_mtime


class Checkpoints:
    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self._directory = state_dir / "checkpoints"
        self._saved: dict[str, bytes] = {}

    def load(self, name: str) -> Any:
        """None if it was never saved."""
        path = self._directory / f"{name}.json"
        try:
            stored = orjson.loads(path.read_bytes())
            if stored["format"] > FORMAT_VERSION:
                raise ConfigError(f"{path} was written by a newer condor-shipper. Upgrade, or move it away.")
            if zlib.crc32(orjson.dumps(stored["state"])) == stored["crc32"]:
                return stored["state"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        raise DamagedError(path)

    def save(self, name: str, state: Any, *, durable: bool = True) -> None:
        text = orjson.dumps(state)
        if self._saved.get(name) == text:
            return
        self._directory.mkdir(mode=0o700, exist_ok=True)
        path = self._directory / f"{name}.json"
        with open(path.with_suffix(".new"), "wb", opener=private) as file:
            file.write(b'{"format":%d,"crc32":%d,"state":%b}\n' % (FORMAT_VERSION, zlib.crc32(text), text))
            file.flush()
            if durable:
                os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
        if durable:
            sync(self._directory)
        self._saved[name] = text
