import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shipper.classads.secrets import is_secret, mask, scrub

SECRETS = [
    ("get https://bob:hunter2@example.org/x", "get https://***@example.org/x"),
    ("https://example.org/x?authz=hunter2&b=1", "https://example.org/x?authz=***&b=1"),
    ("s3://b/k?X-Amz-Signature=ab12", "s3://b/k?X-Amz-Signature=***"),
    ("run --token hunter2 --fast", "run --token *** --fast"),
    ("run --db-password='a b' x", "run --db-password=*** x"),
    ("curl -u bob:hunter2 x", "curl -u bob:*** x"),
    ("Authorization: Bearer abc.def-123", "Authorization: Bearer ***"),
    ('{"api_key": "hunter2"}', '{"api_key": ***}'),
    ("use eyJhbGciOi.eyJzdWIiOi.c2ln now", "use *** now"),
    ("use ghp_" + "a1" * 18, "use ***"),
    (
        "Invalid ClaimId from negotiator (<1.2.3.4:9>#17#5#ab12",
        "Invalid ClaimId from negotiator (<1.2.3.4:9>#17#5#***",
    ),
    (
        'no match for "<1.2.3.4:9>#17#5#[Encryption="YES";]ab12" here',
        'no match for "<1.2.3.4:9>#17#5#***" here',
    ),
    ("Env = A=1 B=hunter2", "Env = ***"),
    ("Env = 1=hunter2", "Env = ***"),
    ("PreEnv = A=hunter2", "PreEnv = ***"),
    ("New env: A=hunter2", "New env: ***"),
    ("FILETRANSFER: and environment: A=hunter2", "FILETRANSFER: and environment: ***"),
    ('[\\ A\\ =\\ 1;\\ Environment\\ =\\ "A=hunter2"]', "[\\ A\\ =\\ 1;\\ Environment\\ =\\ ***"),
    ('A = 1\nEC2UserData = "hunter2"\nB = 2', "A = 1\nEC2UserData = ***\nB = 2"),
    ("HandleCommands read transkey=1#6b39127b477a", "HandleCommands read transkey=***"),
    ("UploadFiles: sent TransKey=1#6b39127b477a", "UploadFiles: sent TransKey=***"),
    ("KEYPRINTF: [24] 0a1b2c", "KEYPRINTF: [24] ***"),
    ('SECMAN: Cookie="0A1B2C"', "SECMAN: Cookie=***"),
    ('valid token with payload {"sub":"bob"}.', "valid token with payload ***"),
    ('Token Issued: {"jti":"ab12"}', "Token Issued: ***"),
]
HARMLESS = [
    "https://example.org/a@b",
    "slot1_1@ep1.example.org <10.0.0.1:9618?addrs=10.0.0.1-9618&alias=ep1&noUDP&sock=startd_1_a>",
    "claim <10.0.0.1:9618>#1798899494#5#... ignored",
    "ap1.example.org#12.0#1798899589",
    "Capability = 7.5",
    "Failed to read token file /etc/condor/tokens.d/pool: Permission denied",
    "the bearer token has expired",
    "transkey is invalid!",
    "Job does not define HookKeyword",
    "python train.py --max-tokens 512 --tokenizer bert --key-column id",
    "docker run -u 1000:1000 /usr/bin/env python",
    "my_popenv: Failed to exec /usr/bin/java",
    'Token =?= "x" && Password == undefined',
    "task-0123456789abcdef0123456789abcdef0123",
    "",
]


@pytest.mark.parametrize(("text", "masked"), SECRETS)
def test_a_secret_is_masked_and_the_text_around_it_stays(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize("text", HARMLESS)
def test_text_without_a_secret_stays_as_it_is(text):
    assert mask(text) == text


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([text for text, _ in SECRETS] + HARMLESS + list(" \n2")), max_size=3))
def test_what_is_masked_does_not_depend_on_which_digits_the_text_has(parts):
    text = "".join(parts)
    assert re.sub(r"\d", "0", mask(text)) == mask(re.sub(r"\d", "0", text))


@pytest.mark.parametrize(
    "name", ["Environment", "ENV", "ClaimIds", "TransferKey", "EC2SecretAccessKey", "my_token"]
)
def test_text_under_a_secret_name_is_secret_but_a_number_is_not(name):
    assert is_secret(name, "x")
    assert not is_secret(name, 7.5)


@pytest.mark.parametrize("name", ["Owner", "Envelope", "TokenCount", "KeyboardIdle"])
def test_other_names_are_not_secret(name):
    assert not is_secret(name, "x")


def test_secrets_are_removed_at_any_depth():
    value = [{"Gpu": {"Capability": 7.5, "claimid": "x", "Url": "https://a:b@c/"}}]
    assert scrub(value) == [{"Gpu": {"Capability": 7.5, "Url": "https://***@c/"}}]
