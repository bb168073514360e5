"""What may be a password or a key, and so is never copied."""

import re

_SECRET_NAME = re.compile(r"(?i)pass|secret|token|credential|(?<!wc)key|auth|cert|tls|^jobcomp")
_SECRET_INSIDE = re.compile(r"(?i)://|@|(pass|pwd|secret|token|(?<!wc)key)\w*\s*[=:]")


def may_be_secret(name: str, value: str) -> bool:
    """Of a setting or an option. It errs towards yes, since none of these shapes a schedule."""
    return bool(_SECRET_NAME.search(name) or _SECRET_INSIDE.search(value))
