"""Two ways to fit any text into a protocol. Neither gives two texts the same result."""

import re
from collections.abc import Callable

from shipper.records import digest

_DIGEST_CHARACTERS = 12
_DIGESTED = re.compile(rf"_[0-9a-f]{{{_DIGEST_CHARACTERS}}}\Z")


def percent_encoder(unsafe: str) -> Callable[[str], str]:
    """Encode what the pattern `unsafe` matches, and control characters. `urllib.parse.unquote` undoes it."""
    pattern = re.compile(rf"{unsafe}|[\x00-\x1f\x7f]|%(?=[0-9A-Fa-f]{{2}})")
    return lambda text: pattern.sub(lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), text)


def identifier(text: str, allowed: str, limit_characters: int) -> str:
    """`text` itself if it fits the character class `allowed`, else a likeness that ends in a digest."""
    if re.fullmatch(f"[{allowed}]{{1,{limit_characters}}}", text) and not _DIGESTED.search(text):
        return text
    return likeness(text, allowed, limit_characters, identity=text)


def likeness(text: str, allowed: str, limit_characters: int, identity: str) -> str:
    stem = re.sub(f"[^{allowed}]", "_", text[: limit_characters - _DIGEST_CHARACTERS - 1])
    return f"{stem}_{digest(identity)[:_DIGEST_CHARACTERS]}"
