import re
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st

from shipper.outputs.escapes import identifier, percent_encoder


@given(st.text(alphabet="%20Aa é\n"))
def test_percent_encoding_can_be_undone(text):
    encoded = percent_encoder(r"[^!-~]")(text)
    assert re.fullmatch("[!-~]*", encoded)
    assert unquote(encoded) == text


@given(st.text(alphabet="a_. é", max_size=30))
def test_an_identifier_fits_and_cannot_be_imitated(text):
    made = identifier(text, "a-z0-9_", 20)
    assert re.fullmatch("[a-z0-9_]{1,20}", made)
    assert made == text or identifier(made, "a-z0-9_", 20) != made
