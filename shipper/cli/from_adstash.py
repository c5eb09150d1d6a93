"""`condor-shipper from-adstash`."""

import json
import os
import textwrap
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from shipper.adstash import checkpoint, knobs
from shipper.cli.options import printable
from shipper.errors import ConfigError
from shipper.records import moment
from shipper.sources import htcondor_config

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--output", type=_FILE, help="Write this file. One that holds settings is never replaced.")
@click.option("--checkpoint", "checkpoint_file", type=_FILE, help="Default: ADSTASH_CHECKPOINT_FILE.")
@click.option("--process-name", default="ADSTASH", help="The start of its settings' names. Default: ADSTASH")
def command(output: Path | None, checkpoint_file: Path | None, process_name: str) -> None:
    """Print a configuration file that takes over from condor_adstash, from its settings and checkpoint."""
    name, condor = process_name.upper(), htcondor_config.read()
    if not (theirs := knobs.read(name, condor, os.environ)):
        raise ConfigError(f"No {name}_* settings were found. Set CONDOR_CONFIG, or give them as variables.")
    if output and _holds_settings(output):
        raise ConfigError(f"{output} holds settings already. Move it away, or leave out --output.")
    if checkpoint_file and not checkpoint_file.exists():
        raise ConfigError(f"--checkpoint: {checkpoint_file} does not exist.")
    settings, notes = knobs.translate(name, theirs)
    default = theirs.get("CHECKPOINT_FILE") or Path(condor.get("LOG", ""), "adstash_checkpoint.json")
    try:
        seconds = checkpoint.safe_since_seconds(checkpoint_file or Path(default), theirs, condor)
    except checkpoint.NoBoundError as error:
        notes.append(f"The agent will ship all that the files hold, because {error}.")
    else:
        settings["sources.since"] = f"{moment(seconds):%Y-%m-%dT%H:%M:%SZ}"
        notes.append(
            "sources.since is safely before all that follows the checkpoint, on this host only. "
            "It leaves out older events and logs too: to ship them, remove it before the first start."
        )
    text = _toml(settings, notes)
    if output:
        output.write_text(text, "utf-8")
        output.chmod(0o644)
        click.echo("\n".join([*map(printable, notes), f"Wrote {output}."]), err=True)
    else:
        click.echo(text, nl=False)


def _holds_settings(path: Path) -> bool:
    """The example that is installed has only comments and empty tables."""
    with suppress(FileNotFoundError):
        try:
            return any(value != {} for value in tomllib.loads(path.read_text("utf-8-sig")).values())
        except ValueError:
            return True
    return False


def _toml(settings: Mapping[str, Any], notes: list[str]) -> str:
    lines = ["# Made by `condor-shipper from-adstash`."]
    for note in notes:
        lines += textwrap.wrap(
            printable(note), 110, initial_indent="# - ", subsequent_indent="#   ", break_on_hyphens=False
        )
    current = None
    for key in sorted(settings, key=lambda key: key.rpartition(".")[0]):
        table, _, name = key.rpartition(".")
        if table != current:
            lines += ["", f"[{table}]"] if table else [""]
        current = table
        lines.append(f"{name} = {json.dumps(settings[key], ensure_ascii=False)}")
    return "\n".join(lines) + "\n"
