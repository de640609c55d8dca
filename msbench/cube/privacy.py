"""Keeps secrets and absolute paths out of cubes, which people share.

Each is replaced by a short hash, so that a changed value is still noticed. Masking twice is the
same as masking once.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

_HIDDEN = "hidden-"
_SECRET_NAME = (
    r"(?:(?<![a-z])|api|access|auth)"
    r"(?:key|token|secret|password|passwd|passphrase|pwd|auth|authorization|credentials?)"
)
# A secret within a text: `token=abc`, `"token": "abc"`, or the password of an address.
_SECRET = re.compile(
    rf"""({_SECRET_NAME}(?:=["']?|["']: ["'])|://[^/\s:]*:(?=[^/\s]+@))"""
    r"""((?<=["'])[^"']+|(?<=:)[^/\s]+(?=@)|[^\s,&\]"']+)""",
    re.IGNORECASE,
)
# The folders of an absolute path. Their names may hold spaces, but do not end as a word before
# another path would.
_FOLDERS = re.compile(r"""(?:(?<![\w./~)\]}*])/|(?<=://)/+)(?:[^/\s][^/="\n]*(?<![\s'(\[])/)+""")
_SHORTEST_SECRET = 4  # A shorter one would match ordinary words of a message.


@cache
def _hidden(secret: str) -> str:
    if re.fullmatch(_HIDDEN + "[0-9a-f]{8}", secret):
        return secret
    # A slow hash, so that guessing a weak password from it is slow too.
    return _HIDDEN + hashlib.pbkdf2_hmac("sha256", secret.encode(), b"msbench", 50_000, 4).hex()


def _folder(found: re.Match[str]) -> str:
    return f"folder-{hashlib.sha256(ascii(found[0]).encode()).hexdigest()[:8]}/"


def masked(value: Any, name: str = "", secrets: set[str] | None = None) -> Any:
    """Return JSON values with secrets and folders masked. `secrets` gains those that were named."""
    if isinstance(value, dict):
        return {masked(key): masked(item, key, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, name, secrets) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if re.search(f"{_SECRET_NAME}$", name, re.IGNORECASE):
        if secrets is not None:
            secrets.add(value)
        return _hidden(value)
    return _FOLDERS.sub(_folder, _SECRET.sub(lambda found: found[1] + _hidden(found[2]), value))


def masked_message(text: str, secrets: Iterable[str]) -> str:
    """Mask a failure's message with no hashes, so that runs with one cause share one message."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "hidden") if len(secret) >= _SHORTEST_SECRET else text
    return _FOLDERS.sub(".../", _SECRET.sub(r"\1hidden", text))
