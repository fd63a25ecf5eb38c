"""The table of redaction rules."""

from base64 import b64decode
from collections.abc import Sequence

from pipeline.redaction import commands, kubernetes, logins, names, private_keys, urls
from pipeline.redaction.fields import QUOTE
from pipeline.redaction.named import find_named
from pipeline.redaction.rule import WORD_START, Rule, context_rule, token_rule
from pipeline.redaction.tokens import TOKENS
from pipeline.redaction.values import is_credential, is_mixed, is_opaque, is_plausible

# Raise it when the rules come to remove more. They are then applied once to what is stored.
RULES_VERSION = 1

_BASE64 = r"(?:[A-Za-z0-9+/]++|\\/)"
_BASE64_REST = rf"{_BASE64}*+(?:(?:\r?\n|\\n)(?=[\w+/]{{60}}|[\w+/]++=){_BASE64}++)*+={{0,2}}"


def _holds_session(cookies: str) -> bool:
    values = (cookie.partition("=")[2] for cookie in cookies.split(";"))
    return any(is_opaque(value) and not value.isdigit() for value in values)


def _is_encoded_key(encoded: str) -> bool:
    start = encoded[:48]
    return start.isalnum() and len(start) == 48 and b"PRIVATE KEY" in b64decode(start)


_CONTEXTS = (
    # The second alternative steps over base64-encoded JSON that is not a token.
    context_rule(
        "jwt",
        ["eyJ"],
        rf"{WORD_START}(?:(?P<secret>eyJ[\w-]{{8,}}+\.[\w-]*+(?:\.[\w-]++){{1,3}})|eyJ[\w-]*+)",
    ),
    # A secret key has no prefix, but a downloaded CSV puts it straight after its id.
    context_rule(
        "aws-secret-key",
        ["AKIA", "ASIA"],
        r"""A[KS]IA[A-Z0-9]{16}[\s,:"']{1,8}(?P<secret>[A-Za-z0-9+/]{40})(?![\w+/])""",
    ),
    context_rule("azure-signature", ["sig="], rf"{WORD_START}sig=(?P<secret>[\w%+/]{{30,}}=?)"),
    context_rule(
        "aws-signature", ["X-Amz-Signature="], r"(?i)X-Amz-Signature=(?P<secret>[0-9a-f]{32,})"
    ),
    context_rule(
        "slack-webhook",
        ["hooks.slack.com/"],
        r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{20,})",
    ),
    context_rule(
        "discord-webhook", ["/api/webhooks/"], r"/api/webhooks/\d{15,22}/(?P<secret>[\w-]{30,})"
    ),
    context_rule("telegram-token", [":AA"], r"(?<=\d{8}):(?P<secret>AA[\w-]{30,})"),
    Rule("password", ["://"], urls.find_url_password),
    context_rule("url-token", ["://"], r"://(?P<secret>[\w-]{20,}+)(?::[\w-]{0,16})?@", is_opaque),
    context_rule(
        "authorization",
        ["authorization"],
        rf"""(?ix) authorization {QUOTE}? \]? [ \t]* (?:=>|[:=,]) [ \t]* {QUOTE}?
            (?:bearer|basic|token|bot|api-?key|negotiate|ntlm) [ ]+
            (?P<secret>[\w+/~-]++(?:[.:|][\w+/~-]++)*+=*)""",
        is_credential,
    ),
    context_rule(
        "authorization",
        ["bearer "],
        r"(?i)bearer (?P<secret>[\w+/~-]{16,}+(?:\.[\w+/~-]++)*+=*)",
        is_opaque,
    ),
    context_rule(
        "cookie",
        ["cookie:", 'cookie"', "cookie'", "cookie\\", "cookie "],
        rf"""(?ix) (?:cookie {QUOTE}? : | (?<=--)cookie) [ ]? {QUOTE}?
            (?P<secret>[\w.-]{{1,64}}=[^\s;"'`\\]*+ (?:;[ ]?[\w.-]{{1,64}}=[^\s;"'`\\]*+)*+)""",
        _holds_session,
    ),
    context_rule(
        "teams-webhook",
        ["/webhookb2/"],
        r"/webhookb2/(?P<secret>[\w@-]{60,}/IncomingWebhook/[\w/-]+)",
    ),
    context_rule("terraform-token", [".atlasv1."], r"\.atlasv1\.(?P<secret>[\w=-]{60,})"),
    context_rule(
        "secret",
        ["jwt.sign(", "jwt.verify(", "jwt.encode(", "jwt.decode("],
        r"""(?x) jwt\.\w++ \( \s*+ (?: \{[^{}]{0,400}+\} | [\w.]{1,80}+ ) , \s*+
            (?P<quote>["']) (?P<secret>[^\n]{1,400}?) (?P=quote)""",
        is_mixed,
    ),
    context_rule(
        "password",
        ["jdbc:oracle:"],
        r"jdbc:oracle:\w{1,8}+:[\w$#]{1,128}+/(?P<secret>\S{1,200})@",
        is_plausible,
    ),
    context_rule(
        "password",
        ["http -a ", "https -a ", "http --auth", "https --auth"],
        r"""(?x) https?[ ] (?:-a[ ]|--auth[ =]) (?P<quote>["'])? [^\s:]{1,128}+ :
            (?P<secret> (?(quote) (?:(?!(?P=quote)).){1,400}+ | \S{1,400}+ ) )""",
        is_plausible,
    ),
    Rule("password", logins.SQL_TRIGGERS, logins.find_sql_password),
    Rule("password", ["@tcp(", "@unix("], logins.find_dsn_password),
    Rule("password", logins.PGPASS_TRIGGERS, logins.find_pgpass_password),
    Rule("password", logins.CALL_TRIGGERS, logins.find_password_argument),
    Rule("password", ["insert into "], logins.find_inserted_passwords),
    Rule("password", logins.PAIR_TRIGGERS, logins.find_login_pair),
    Rule("secret", ["Q~"], logins.find_azure_secret),
    Rule("password", commands.INPUT_TRIGGERS, commands.find_piped),
    *(
        Rule("password", [f"{program} "], commands.flag_finder(program, flag))
        for program, flag in commands.PASSWORD_FLAGS.items()
    ),
)

_PRIVATE_KEYS = (
    Rule("private-key", ["-----BEGIN "], private_keys.find_private_key),
    Rule("private-key", ["-----END "], private_keys.find_key_before_end),
    Rule("private-key", ["Private-Lines: "], private_keys.find_putty_key),
    # How the bodies of OpenSSH, RSA and PKCS #8 keys begin.
    token_rule("private-key", "b3BlbnNzaC1rZXktdjE", _BASE64_REST),
    token_rule("private-key", "MII", rf"[\w+/]{{3}}IBA(?:AKC|DANBg){_BASE64_REST}"),
    context_rule(
        "private-key",
        ["LS0tLS1CRUdJTi"],
        rf"(?P<secret>LS0tLS1CRUdJTi{_BASE64_REST})",
        _is_encoded_key,
    ),
)

_BINARY_DATA = (
    context_rule("binary-data", [";base64,"], rf";base64,(?P<secret>{_BASE64}{_BASE64_REST})"),
    # How PNG, JPEG, GIF, WebP and PDF files begin in base64.
    token_rule(
        "binary-data", "iVBORw0KGgo /9j/ R0lGOD UklGR JVBERi0", rf"[\w+/]{{40}}{_BASE64_REST}"
    ),
)

# Specific before general: when two rules find the same secret, the earlier one names it.
RULES: Sequence[Rule] = (
    *_PRIVATE_KEYS,
    *_BINARY_DATA,
    *TOKENS,
    *_CONTEXTS,
    Rule("secret", kubernetes.TRIGGERS, kubernetes.find_secret_data),
    Rule("secret", names.TRIGGERS, find_named),
)
