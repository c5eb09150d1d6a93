import pytest

from tests.formats.reader import convert


@pytest.mark.parametrize(
    "members",
    [
        '"reason": null, "text": ""',
        '"reason": "torn", "text": [1]',
        '"index": "jobs-2023.11", "id": "a", "document": {}',
        '"index": "jobs-2023.11", "id": "a", "document": {"@timestamp": 5}',
        '"index": "../x", "id": "a", "document": {"@timestamp": "2023-11-14T22:13:20Z"}',
    ],
)
def test_a_letter_that_was_edited_wrongly_is_set_aside_again(members):
    line = f'{{"dead_letter_format": 1, {members}}}'
    assert convert(line + "\n", "dead-letters") == ([], [("a damaged dead letter", line)])


def test_files_that_were_saved_with_a_byte_order_mark_can_be_joined():
    line = '\ufeff{"dead_letter_format": 1, "reason": "torn", "text": "A = 1"}\r\n'
    assert convert(line * 2, "dead-letters") == ([], [("torn", "A = 1")] * 2)


def test_a_file_that_is_no_dead_letter_leaves_no_secret_in_one():
    _, rejected = convert('Environment = "A=hunter2"\n', "dead-letters")
    assert rejected == [("a damaged dead letter", "Environment = ***")]
