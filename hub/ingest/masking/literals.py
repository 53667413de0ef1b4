"""Tells a credential from the code around one.

After `password=` may stand the password, or a variable, a call, a type, a template or a
placeholder. Only the first is masked. Where the text could be either, as in `password=swordfish`
on a line of its own, it counts as a credential. Each judgement reads a bounded stretch of text.
"""

import re

_STAND_IN = re.compile(
    r"""
      \$[({] | \$[0-9@*]\b                                      # ${A}  $(a)  $1
    | \$[A-Za-z_][A-Za-z_:]*[0-9]?(?![\w!@#%^&*])               # $NAME  $env:NAME
    | \$[A-Z][A-Z0-9]*_                                         # $K8S_TOKEN
    | \#?\{[\w{\s}:!$.] | \{$                                   # {a}  {{ a }}  #{a}
    | %[(\[{] | %[srvq]\b | %\w+% | @\w+@                       # %(a)s  %s  %A%  @A@
    | <[\w/|%=\s-] | \[[A-Za-z\s\]]                             # <yours>  [redacted]
    | \#[0-9a-fA-F]{6}$ | :\w+:`                                # a colour, a docstring's link
    | \W*$ | [a-zA-Z_/-]{0,12}(?:\.\.\.|…|\*\*\*|[xX]{4,}$)     # ****  sk-...  sk-xxxx
    | (?i:(?:your|insert|replace|enter)[-_ ][a-z_ -]+$)         # your-api-key
    | (?i:[a-z_-]+[-_]here$)                                    # key-goes-here
    """,
    re.VERBOSE,
)
_INTERPOLATION = re.compile(r"\$\{\w|\$\(\w|\{\{|\{[A-Za-z_][\w.]*[}\[(]|%s\b")
_SECRET_WORD = re.compile(r"(?i)key|tok|passw|secret|cred|auth|pwd")
_BARE_WORD = re.compile(
    r"(?i)pass(?:word|wd|phrase)?|pwd|token|api[-_]?key|bearer|oauth2|string\??|null"
)
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+")
_SENTENCE = re.compile(r"[A-Z][a-z]*(?: [^ ]+){3}.*[.:?]\s*$|.* .*[:?] ?$")
# Neighbours that are common in random text, and rare in names.
_ODD_PAIR = re.compile(r"[0-9][A-Za-z](?![a-z]{2})|[a-z][A-Z](?![a-z]{2})|[A-Za-z][@#^%][A-Za-z]")
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")

# An expression starts with a name, perhaps dotted, perhaps behind an operator.
_EXPRESSION = re.compile(r"[-+&*!~@:]{0,2}((?:[^\W\d]|\$)[\w$]*(?:(?:\??\.|::|->)[#\w$]+)*)(.*)")
# What may come right after that name: `)`, a call, an index, `||`, or more minified code.
_CONTINUES = re.compile(
    r"[!?]?(?:[)\]}`.:]*$|[(\[{<](?:$|[^0-9]|[0-9]+[\]:)])|\|\||\?\?"
    r"|\}\w+\(|=[a-z_$]+\.|=[{\[]|=void$)"
)
# Code that starts with no name: a bracket, a YAML tag, a pattern, a number or a link.
_OPENS = re.compile(
    r"[(\[{`]|![A-Z]?[a-z]+$|/[\^\[(\\]|-[0-9]+$|-0x|[0-9]+(?:[)\]}]|\.[0-9]+$|\*[a-z<])"
    r"|0x[0-9A-Fa-f]{1,8}$|https?://"
)
# Keywords, and the objects that settings are usually read from.
_CONSTANT = re.compile(
    r"(?i)none|null|nil|true|false|undefined|await|yield|async|function|lambda|typeof|void"
    r"|(?:self|this|cls|os|process|env|args|config|settings|options|opts|params|var)\b\W.+"
)
# What may follow a value in code, and never does in YAML.
_CODE_FOLLOWS = re.compile(r"[,;]|\s{0,80}[)\]}]| {1,3}(?:[=|&?+{]|(?:or|if|as|and)\b)")
_ARGUMENT_ENDS = re.compile(r",|\s{0,80}\)| (?:or|if|and) ")
# Such as `Ed25519PrivateKey`, whose digits do not make it a key.
_KEY_TYPE = re.compile(r"(?:Private|Secret|Signing)Key|Token$")
# Such as "High-entropy master key", in a docstring's list of arguments.
_SENTENCE_START = re.compile(r"[A-Z][A-Za-z]+(?:-[a-z]+)+(?: [A-Za-z]+){2}")
# The start of a type, a call or an index, or a part of a Slack address that is no secret.
_MAY_GO_ON_AS_CODE = re.compile(
    r"[A-Z]{1,2}[a-z]+[0-9]+(?:[A-Z][a-z]*){0,3}$|[a-z_]+[0-9]*(?:[(\[]|\w*\)|_$)|[A-Z0-9]+/\w{0,15}$"
)
_PLAIN_WORD = re.compile(r"[A-Za-z.]+[!?:)*`]*|[^\W0-9_A-Za-z].*")


def stands_in(value: str) -> bool:
    """Whether this is a placeholder, a template, or the name of a variable that holds a secret."""
    is_stand_in = (
        _STAND_IN.match(value)
        or _BARE_WORD.fullmatch(value)
        or (_INTERPOLATION.search(value) and not _is_random(value))
        or (_VARIABLE_NAME.fullmatch(value) and _SECRET_WORD.search(value) and _is_name(value))
    )
    return bool(is_stand_in) and not is_generated(value)


def is_quoted_secret(name: str, value: str) -> bool:
    if stands_in(value) or _SENTENCE.match(value):
        return False
    if not _is_name(value):
        return True
    name = _letters(name.rpartition(".")[2])
    if name == "token":
        # Parsers have tokens too, and theirs are words. One that grants access never is.
        return "-" in value
    # A constant may spell its own name, as in `ACCESS_TOKEN = "access_token"`.
    return name in ("password", "secret") or not _letters(value).endswith(name)


def is_unquoted_secret(before: str, name: str, operator: str, value: str, after: str) -> bool:
    """For `{before}{name}{operator}{value}{after}`. A value stops at a space, quote, `,` or `;`."""
    if is_generated(value):
        return True
    if stands_in(value) or _OPENS.match(value):
        return False
    if operator != "=" and _PLAIN_WORD.fullmatch(value):
        return False
    expression = _EXPRESSION.match(value)
    if not expression or not _CONTINUES.match(rest := expression[2]):
        if value.isdigit() and operator != "=":
            return not name.lower().endswith("token")
        if ":" in operator and _SENTENCE_START.match(value + after):
            return False
        # In `a = b-c` and `a = b*c` only a digit makes it more than arithmetic.
        return ":" in operator or operator == "=" or _has_digit(value)
    path = expression[1]
    is_in_code = bool(rest.strip(".:!?")) or (operator != "=" and bool(_CODE_FOLLOWS.match(after)))
    if any(map(_is_random, path.split("."))) and not _KEY_TYPE.search(path):
        return True
    if _CONSTANT.fullmatch(path) or rest.strip(".:!?)]}") or path == name.rpartition(".")[2]:
        return False
    if _has_digit(path) and not _is_numbered_name(path):
        return not (is_in_code and "." in path)
    if is_in_code or ("." in path and _SECRET_WORD.search(path)):
        return False
    if operator == "=":
        return not (before.rstrip().endswith(("(", ",")) and _ARGUMENT_ENDS.match(after))
    # What is left is a variable, a value in YAML, or a type at the end of its line.
    is_type = "." in path or path[0] in "_$" or path.endswith("_t") or not path.islower()
    return ":" in operator and not is_type


def _is_random(value: str) -> bool:
    """Names are made of a few long parts. Keys change between cases and digits all the time."""
    parts = _PARTS.findall(value)
    numbers = sum(part.isdigit() for part in parts)
    if not numbers and (value.islower() or _SECRET_WORD.search(value)):
        return False
    average = sum(map(len, parts)) / max(1, len(parts))
    return numbers > 2 or (len(parts) > 3 and average < 2.6) or (len(parts) > 7 and average < 3.2)


def is_generated(value: str) -> bool:
    """A generated password may begin with `$` or hold a bracket, as code does."""
    is_mixed = len(value) > 10 and not value.islower() and not value.isupper()
    return is_mixed and bool(_ODD_PAIR.search(value)) and _is_random(value)


def cannot_become_code(start: str) -> bool:
    """Whether a value that is a credential so far will be one however it goes on."""
    if _MAY_GO_ON_AS_CODE.match(start):
        return False
    if is_generated(start) or start.startswith("-----BEGIN"):
        return True
    is_name = "." in start or _is_name(start) or _is_numbered_name(start.rstrip("_"))
    return len(start) >= 8 and not is_name


def _is_name(value: str) -> bool:
    parts = _PARTS.findall(value)
    return not _has_digit(value) and max(map(len, parts), default=0) < 16 and not _is_random(value)


def _is_numbered_name(path: str) -> bool:
    """Such as `token2`, `OAuth2Token`, `uint32` and `keys.v1.current`, but not `hunter2`."""
    return bool(
        _KEY_TYPE.search(path)
        or re.fullmatch(r"\D+(?:[0-9]|16|32|64|256)(?:[._]\D+|[A-Z][a-z]{3}\D*)", path)
        or re.fullmatch(r"(?i)(?:\D*(?:token|key|tok)|\D+[._]v)[0-9]|u?int[0-9]+|\D+_?b64", path)
    )


def _has_digit(value: str) -> bool:
    return re.search("[0-9]", value) is not None


def _letters(value: str) -> str:
    return re.sub("[^a-z]", "", value.lower())
