"""A gridmanager's lines that make sense only with earlier ones: job states, and its talk with GAHPs."""

import re
from typing import Any

from shipper.classads.secrets import MASK
from shipper.documents.recent import Recent

_REQUEST = re.compile(r"GAHP\S+ <- '?(\w*+)(?: (\d{1,10})\b(?: [\w.:/@*-]++(?![^ ']))?)?")
_REPLY = re.compile(r"GAHP\S+ (?:\S+ )?-> (?:'(\d{1,10})' )?(?:'([^']{0,100})'|(EOF|\(no pipe\)))?")
_AD = re.compile(r"' ?[\[{]")
_SUCCESS = re.compile(r"[SR0]|2\d\d|NULL")


def without_ads(message: str) -> str:
    """A request's later arguments hold whole job ads, user data and keys, and a reply's hold ads."""
    if sent := _REQUEST.match(message):
        return message if message[sent.end() :] in ("", "'") else f"{sent[0]} {MASK}'"
    ad = _AD.search(message)
    return f"{message[: ad.start()]}'{MASK}'" if ad else message


class Gridmanagers:
    """Several processes may write one log, so requests are kept by the pid of their server."""

    def __init__(self) -> None:
        self._states: Recent[str, tuple[str, int | None]] = Recent(50_000)
        self._commands: Recent[tuple[int, int], str] = Recent(10_000)
        self._last_sent: Recent[int, dict[str, Any]] = Recent(1000)

    def changes_state(self, job: str, fields: dict[str, Any]) -> bool:
        """By default a gridmanager logs no changes, only the state each time that it looks at a job."""
        state, remote = self._states.get(job, ("", None))
        self._states[job] = now = (fields["GridState"], fields.get("RemoteState", remote))
        if state and state != now[0]:
            fields.setdefault("PreviousGridState", state)
        return "PreviousGridState" in fields or now != (state, remote)

    def follow_gahp(self, fields: dict[str, Any]) -> None:
        message, pid = fields["Message"], fields["GahpPid"]
        if sent := _REQUEST.match(message):
            request: dict[str, Any] = {"GahpCommand": sent[1]}
            if sent[2]:
                request["GahpRequestId"] = int(sent[2])
                self._commands[pid, int(sent[2])] = sent[1]
            self._last_sent[pid] = request
            fields.update(request, GahpDirection="sent")
        elif message.startswith(f"GAHP[{pid}] (stderr)"):
            fields.update(GahpDirection="stderr", Level="warning")
        elif reply := _REPLY.match(message):
            fields["GahpDirection"] = "received"
            self._join_reply(fields, reply[1], reply[2] or reply[3] or "")

    def _join_reply(self, fields: dict[str, Any], request_id: str | None, result: str) -> None:
        if request_id:
            fields["GahpRequestId"] = int(request_id)
            if command := self._commands.pop((fields["GahpPid"], int(request_id)), None):
                fields["GahpCommand"] = command
        elif result in ("S", "E", "F"):
            fields.update(self._last_sent.pop(fields["GahpPid"], {}))
        if result and result != MASK:
            fields["GahpResult"] = result
            if not _SUCCESS.fullmatch(result) and (request_id or result in ("E", "F", "EOF", "(no pipe)")):
                fields["Level"] = "error"
