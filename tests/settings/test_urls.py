import pytest

from shipper.errors import ConfigError
from shipper.settings.urls import parse_url


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("https://search.example:9200", (True, "search.example", 9200, "")),
        ("https://search.example", (True, "search.example", 443, "")),
        (" HTTP://Search.Example/es/\r\n", (False, "search.example", 80, "/es")),
        ("http://[::1]:9200/", (False, "::1", 9200, "")),
    ],
)
def test_a_url_is_read_as_a_browser_reads_it(text, parts):
    assert parse_url(text)[1:] == parts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("search.example:9200", "must start with https:// or http://"),
        ("https://al:hunter2@search.example", "must not hold a user or password"),
        ("al:hunter2@search.example", "must not hold a user or password"),
        ("https://al:hunter2/#@search.example", "must not hold a user or password"),
        ("https://al:hunter2", "no valid host and port"),
        ("https://search.example/?token=hunter2", "must hold no space, comma"),
        ("https://a.example,https://b.example", "Give several URLs as a list"),
        ("https://a..example", "no valid host and port"),
        ("https://%H:9200", "no valid host and port"),
        ("https://${HOST}", "no valid host and port"),
        ("https://[::1", "no valid host and port"),
        ("https://:9200", "no valid host and port"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(text, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        parse_url(text)
    assert "hunter2" not in str(caught.value)
