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
