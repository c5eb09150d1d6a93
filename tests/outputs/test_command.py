import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shipper.errors import ConfigError
from shipper.outputs.command import Command, Options
from shipper.outputs.output import Receipt
from shipper.settings import Settings, secrets
from tests.lab.machine import wait_for
from tests.outputs.receivers import metric

METRICS = [metric("first", 1), metric("second", "$(touch x)\n`y`"), metric("third", 3)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(text, **options):
    return Command(Options(command=("sh", "-c", text), **options), Settings())


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(("each", "calls"), [("batch", "3\n"), ("metric", "1\n1\n1\n")])
def test_documents_arrive_as_json_lines(each, calls):
    assert script("tee -a lines | wc -l >> calls", each=each).send(METRICS) == Receipt(refused=[])
    assert list(map(json.loads, Path("lines").read_text().splitlines())) == [m.fields() for m in METRICS]
    assert Path("calls").read_text() == calls


def test_the_program_is_not_called_for_a_series_that_is_absent():
    assert script("exit 1").send([metric("mean", None, absent=True)]) == Receipt(refused=[])


def test_arguments_reach_the_program_untouched_by_a_shell(tmp_path):
    Command(Options(command=("tee", "$HOME; *")), Settings()).send(METRICS)
    assert [path.name for path in tmp_path.iterdir()] == ["$HOME; *"]


def test_secrets_are_not_passed_on(monkeypatch):
    for name in (*secrets.VARIABLES, "AWS_SECRET_ACCESS_KEY", "CREDENTIALS_DIRECTORY"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("SITE", "kept")
    script("env > env").send(METRICS)
    assert "SITE=kept" in Path("env").read_text()
    assert "hunter2" not in Path("env").read_text()


def test_after_a_failure_only_the_unsent_wait():
    receipt = script("! grep -q touch", each="metric").send(METRICS)
    assert list(receipt.waiting) == [1, 2]
    assert receipt.reason.startswith("sh failed with exit code 1.")


def test_exit_65_refuses_for_good():
    receipt = script("if grep -q touch; then exit 65; fi", each="metric").send(METRICS)
    assert receipt == Receipt(refused=[(METRICS[1], "sh refused it (exit 65).")])


def test_the_timeout_kills_a_program_that_reads_nothing_and_its_children():
    receipt = script("sleep 600 & echo $! > child; wait", timeout_seconds=1).send(METRICS * 1000)
    assert (len(receipt.waiting), receipt.reason[:24]) == (3000, "sh was killed after 1 s.")
    assert wait_for(lambda: has_ended(int(Path("child").read_text())))


def test_close_ends_a_running_program():
    output = script("cat > seen; sleep 600", timeout_seconds=600)
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(output.send, METRICS)
        wait_for(lambda: Path("seen").exists() and Path("seen").read_text())
        output.close()
    assert sending.result().reason == "sh was ended by signal 9."


def test_a_whole_command_line_in_one_string_is_explained_without_its_arguments():
    with pytest.raises(ConfigError, match=r"^'curl' cannot be run.*each argument apart") as caught:
        Command(Options(command=("curl -u al:hunter2",)), Settings())
    assert "hunter2" not in str(caught.value)
