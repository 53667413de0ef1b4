"""Finds a password behind a flag whose name does not tell, as in `curl -u` and `mysql -p`.

The same letters mean something else to other programs, so the program must be named nearby.
"""

import re

from hub.ingest.masking.literals import is_generated, stands_in
from hub.ingest.masking.quotes import quoted_values

# How far before its flag a program is looked for.
PROGRAM_REACH = 300

# Spaces, or the comma between two items of a list that is written out as text.
GAP = r"""(?:\\?["'], ?(?=\\?["'])| {1,3})"""
_QUOTE = r"""(?P<quote>\\?["'])?"""
_USER_FLAG = re.compile(
    rf"""(?:-[a-zA-Z]{{0,4}}[uU]{GAP}|-u|--(?:proxy-)?user(?:=|{GAP})){_QUOTE}[^\s:"']{{0,60}}:"""
)
# Each flag up to its value, and the programs that take a password there.
_FLAGS = [
    (re.compile(flag), re.compile(rf"\b(?:{programs})\b"))
    for flag, programs in (
        (_USER_FLAG.pattern, "curl"),
        (f"-p{_QUOTE}", "mysql[a-z]{0,8}|mariadb|7z[az]?|sshpass"),
        (f"-p{GAP}{_QUOTE}", "(?:docker|podman|az|oc|cf|registry) login|mongo[a-z]{1,8}"),
        (f"-p{GAP}{_QUOTE}", r"sshpass(?=\W*$)"),
        (f"-P{GAP}{_QUOTE}", "sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub"),
        (f"-a{GAP}{_QUOTE}", "redis-cli|valkey-cli"),
        (f"-w{GAP}{_QUOTE}", "ldap[a-z]{3,8}"),
    )
]
_PROGRAM = re.compile("|".join(programs.pattern for _, programs in _FLAGS))
# The first word of each of those programs.
PROGRAM_NAMES = (
    "curl|mysql[a-z]{0,8}|mariadb|7z[az]?|sshpass|docker|podman|az|oc|cf|registry|mongo[a-z]{1,8}"
    "|sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|redis-cli|valkey-cli|ldap[a-z]{3,8}"
)
_NEW_COMMAND = re.compile(r"(?s).*(?:(?<!\\)\n|&& |; |\| )")
_QUOTED = quoted_values()
_UNQUOTED = re.compile(r"""(?!-)[^\s"'\\;`]+""")
_MAX_JUDGED = 80


def _command_before(text: str, flag: int) -> str:
    before = text[max(0, flag - PROGRAM_REACH) : flag]
    earlier = _NEW_COMMAND.match(before)
    return before[earlier.end() :] if earlier else before


def may_take_password(text: str, flag: int) -> bool:
    """Whether the flag that starts here can be one of these, whatever follows it."""
    is_user = text.startswith(("-u", "--user", "--proxy-user"), flag)
    return is_user or bool(_PROGRAM.search(_command_before(text, flag)))


def find_password(text: str, flag: int) -> tuple[int, int] | None:
    """Where the password is, if the flag that starts here has one."""
    for pattern, programs in _FLAGS:
        if not (match := pattern.match(text, flag)):
            continue
        start, values = match.end(), _QUOTED[match["quote"]] if match["quote"] else _UNQUOTED
        head = values.match(text, start, start + _MAX_JUDGED)
        if not head or head[0].startswith("//") or stands_in(head[0]):
            continue
        # No group of `docker run -u user:group` looks generated.
        is_plain_to_see = text.startswith(("-u", "--user"), flag) and is_generated(head[0])
        if is_plain_to_see or programs.search(_command_before(text, flag)):
            whole = values.match(text, start)
            return whole and whole.span()
    return None
