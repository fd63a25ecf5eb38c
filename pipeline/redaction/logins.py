"""Passwords known by their place beside a user's name, a host or a vendor's mark."""

import re
from collections.abc import Sequence

from pipeline import lazy_regex
from pipeline.redaction import code, fields
from pipeline.redaction.fields import Span
from pipeline.redaction.names import value_test
from pipeline.redaction.values import is_mixed, is_plausible

PGPASS_TRIGGERS = (":5432:", ":5433:", ":6432:", ":6543:", ":*:")
SQL_TRIGGERS = ("identified by ", "identified with ", "password '", "password n'")
PAIR_TRIGGERS = (
    "creds:", "credentials:", "credentials are ", "login:", "login with ", "login as ",
    "log in with ", "log in as ", "sign in with ", "sign in as ",
)  # fmt: skip
CALL_TRIGGERS = ("auth(", "auth=(", "login(", "credential(", "credentials(", "getconnection(")

_PGPASS = lazy_regex.pattern(
    r":(?:\d++|\*):(?:[a-zA-Z_][\w-]*+|\*):(?:[a-zA-Z_][\w.@-]*+|\*):(?P<secret>(?!\*:)\S{1,400}+)"
)
_HOST = lazy_regex.pattern(r"""(?:.*["' ])?(?:[\w.-]++|\*)""")
_DSN_USER = lazy_regex.pattern(r"""(?:^|[\s"'`=(])[\w.%-]++:(?P<secret>\S++)$""")
_SQL_KEYWORD = lazy_regex.pattern(r"(?i)(?:identified (?:with \w++ )?by|password) N?")
_SQL_ROLE = lazy_regex.pattern(
    r"(?i)(?:\b(?:user|role|login) \S++ (?:\w++ ){0,4}|\bgrant .* to \S++ |with )$"
)
_LAST_ARGUMENT = lazy_regex.pattern(
    r"""[\w=]++\((?:[^(),\n]{1,120}+,\s*+){1,2}(?P<quote>["'])(?P<secret>[^\n]{1,120}?)(?P=quote)\)"""
)
_INSERT = lazy_regex.pattern(
    r"(?i)insert into [^\s(]{1,80}+\s*+\((?P<columns>[^()]{1,1000}+)\)\s*+values"
)
_ROW = lazy_regex.pattern(r"\s*+\((?P<values>(?:'[^'\n]*+'|\([^()]*+\)|[^'()]){1,2000}+)\),?")
_SQL_VALUE = lazy_regex.pattern(
    r"\s*+(?:'(?P<string>(?:''|[^'])*+)'|(?:'[^']*+'|\([^()]*+\)|[^,])++)[^,]*+,?"
)
_LOGIN_PAIR = lazy_regex.pattern(
    r"""(?ix) [a-z ]{5,12}? (?: \*{0,2}:\*{0,2} | [ ](?:with|as|are) ) [ ]
    `?[\w.@-]{1,40}+`? [ ]/[ ] `? (?P<secret>[^\s`]{1,80}?) [`.,]{0,2} (?!\S)"""
)
_AZURE_SECRET = lazy_regex.pattern(r"(?<![\w~.])[\w~.-]{3}\dQ~[\w~.-]{31,34}(?![\w~])")


def find_pgpass_password(text: str, at: int) -> Sequence[Span]:
    """Return the last field of `host:port:database:user:password`."""
    line = _PGPASS.match(text, at)
    before = fields.line_before(text, at)
    if not (line and _HOST.fullmatch(re.sub(r"^[ \d]*[\t→]", "", before))):
        return ()
    start = line.start("secret")
    return _if_plausible(
        text, (start, start + len(fields.word_value(text, start, before, line.end())))
    )


def find_dsn_password(text: str, at: int) -> Sequence[Span]:
    """Return the password in `user:password@tcp(host)`, as Go's MySQL driver takes it."""
    user = _DSN_USER.search(fields.line_before(text, at))
    return _if_plausible(text, (at - len(user["secret"]), at)) if user else ()


def find_sql_password(text: str, at: int) -> Sequence[Span]:
    """Return the password in SQL such as `alter user app password 'x'`."""
    if not (keyword := _SQL_KEYWORD.match(text, at)):
        return ()
    is_sql = keyword[0][:8].isupper() or _SQL_ROLE.search(fields.line_before(text, at))
    span = fields.quoted_span(text, keyword.end())
    return _if_plausible(text, span) if is_sql and span else ()


def find_password_argument(text: str, at: int) -> Sequence[Span]:
    """Return the last argument of a call such as `login("ana", "x")`."""
    call = _LAST_ARGUMENT.match(text, at)
    return [call.span("secret")] if call and is_mixed(call["secret"]) else ()


def find_inserted_passwords(text: str, at: int) -> Sequence[Span]:
    """Return the strings that an SQL `INSERT` puts in a column with a secret's name."""
    if not (insert := _INSERT.match(text, at)):
        return ()
    tests = [value_test(column.strip('`" \n')) for column in insert["columns"].split(",")]
    spans = []
    position = insert.end()
    while is_plausible in tests and (row := _ROW.match(text, position)):
        values = _SQL_VALUE.finditer(text, *row.span("values"))
        for test, value in zip(tests, values, strict=False):
            if test is is_plausible and value["string"] and is_plausible(value["string"]):
                spans.append(value.span("string"))
        position = row.end()
    return spans


def find_login_pair(text: str, at: int) -> Sequence[Span]:
    """Return the password in "log in with ana / x"."""
    pair = _LOGIN_PAIR.match(text, at)
    return [pair.span("secret")] if pair and code.stands_out(pair["secret"]) else ()


def find_azure_secret(text: str, at: int) -> Sequence[Span]:
    """Return an Azure client secret, which has `Q~` after its first four characters."""
    secret = _AZURE_SECRET.match(text, max(at - 4, 0))
    return [secret.span()] if secret else ()


def _if_plausible(text: str, span: Span) -> Sequence[Span]:
    return [span if is_plausible(text[slice(*span)]) else (span[1], span[1])]
