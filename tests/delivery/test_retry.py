import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shipper.delivery.dead_letters import DeadLetters
from shipper.delivery.retry import Attempts
from shipper.errors import OutputError
from shipper.outputs.output import Receipt
from shipper.records import Document

DOCUMENTS = [Document("jobs-2027.01", str(number), b"{}") for number in range(6)]
FAILURES = [OutputError("down"), ConnectionResetError(), KeyError("a fault of ours")]


class Scripted:
    """Each step is an exception, or a letter for each document: it waits, is refused or is taken."""

    def __init__(self, script):
        self.script, self.taken = iter(script), []

    def send(self, documents):
        step = next(self.script, "tttttt")
        if isinstance(step, Exception):
            raise step
        fates = list(zip(documents, step, strict=False))
        self.taken += [document.id for document, fate in fates if fate == "t"]
        waiting = [at for at, (_, fate) in enumerate(fates) if fate == "w"]
        return Receipt(waiting, "busy", [(document, "odd") for document, fate in fates if fate == "r"])


@given(st.lists(st.sampled_from(FAILURES) | st.text("wwrt", min_size=6, max_size=6), max_size=8))
def test_each_document_is_taken_or_set_aside_exactly_once(tmp_path_factory, script):
    output, letters = Scripted(script), DeadLetters(tmp_path_factory.mktemp("state"), "agent")
    attempts = Attempts("cluster", output, letters)
    attempts.deliver(lambda: DOCUMENTS, give_up=lambda: False, sleep=lambda seconds: None)
    lines = letters.path.read_text().splitlines() if letters.count else []
    assert sorted(output.taken + [json.loads(line)["id"] for line in lines]) == list("012345")
    assert (attempts.delivered, attempts.failures, attempts.error) == (len(output.taken), 0, "")


def test_pauses_grow_to_ten_seconds_and_retries_never_end(tmp_path, caplog):
    pauses, output = [], Scripted([OutputError("down")] * 2000)
    attempts = Attempts("cluster", output, DeadLetters(tmp_path, "agent"))
    attempts.deliver(lambda: DOCUMENTS, give_up=lambda: False, sleep=pauses.append)
    assert len(output.taken) == 6
    assert pauses[0] <= 0.2 and 9 < max(pauses) <= 10
    assert caplog.text.count("Waiting for cluster: down") == 1


def test_giving_up_raises_the_last_error(tmp_path):
    attempts = Attempts("cluster", Scripted(["wwwwww"] * 9), DeadLetters(tmp_path, "agent"))
    with pytest.raises(OutputError, match="busy"):
        attempts.deliver(lambda: DOCUMENTS, give_up=lambda: attempts.failures >= 3, sleep=lambda _: None)
