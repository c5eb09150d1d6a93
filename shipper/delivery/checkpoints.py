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
    def __init__(self, problem: str, written_seconds: float) -> None:
        super().__init__(problem)
        self.written_seconds = written_seconds


class Checkpoints:
    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self._directory = state_dir / "checkpoints"
        # An empty file for each checkpoint, dated when that was saved. It tells a deleted one from a new one.
        self._receipts = state_dir / "saved"
        self._saved: dict[str, bytes] = {}

    def load(self, name: str) -> Any:
        """None if it was never saved."""
        path, receipt = self._directory / f"{name}.json", self._receipts / name
        written_seconds = receipt.stat().st_mtime if receipt.exists() else None
        try:
            text = path.read_bytes()
            stored = orjson.loads(text)
            if stored["format"] > FORMAT_VERSION:
                raise ConfigError(f"{path} was written by a newer condor-shipper. Upgrade, or move it away.")
            if zlib.crc32(text.partition(b'"state":')[2].rstrip()[:-1]) == stored["crc32"]:
                return stored["state"]
        except FileNotFoundError:
            if written_seconds is None:
                return None
            raise DamagedError(f"{path} was deleted", written_seconds) from None
        except (ValueError, KeyError, TypeError):
            pass
        raise DamagedError(f"{path} is damaged", written_seconds or path.stat().st_mtime)

    def save(self, name: str, state: Any, *, durable: bool = True) -> None:
        text = orjson.dumps(state)
        path = self._directory / f"{name}.json"
        if self._saved.get(name) == text and path.exists():
            return
        for directory in (self._directory, self._receipts):
            directory.mkdir(mode=0o700, exist_ok=True)
        with open(path.with_suffix(".new"), "wb", opener=private) as file:
            file.write(b'{"format":%d,"crc32":%d,"state":%b}\n' % (FORMAT_VERSION, zlib.crc32(text), text))
            file.flush()
            if durable:
                os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)
        if durable:
            sync(self._directory)
        (self._receipts / name).touch(mode=0o600)
        self._saved[name] = text
