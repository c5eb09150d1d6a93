"""Where HTCondor names a user in free text."""

import re

from shipper.classads.secrets import MASK

_PERSON = re.compile(
    r"""(\b(?:[Uu]ser|[Oo]wner|[Ss]ubmitter)(?:: ?| ?=[=?]* ?| )["']?"""
    r"|> for |\b(?:RRL|[Nn]egotiating) for (?!owner)|/home/|Log\.)[\w.@-]++"
)


def without_people(text: str) -> str:
    return _PERSON.sub(rf"\1{MASK}", text)
