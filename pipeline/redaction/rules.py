"""The table of what is removed.

One scan finds every rule's triggers, in any case, and each rule then looks at the text from its
trigger onwards. Every hit costs a Python call, so triggers should be rare in ordinary code. To
stay linear, a rule that finds nothing must stop at a fixed distance or at its next trigger, or
else report how far it read.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from pipeline.redaction import assignments, blocks
from pipeline.redaction.values import is_credential, is_literal, is_opaque


class Rule(NamedTuple):
    """`find(text, offset of a trigger)` gives the span to remove, or None.

    An empty span means that there is nothing for this rule before that offset.
    """

    kind: str
    triggers: Sequence[str]
    find: Callable[[str, int], tuple[int, int] | None]


# Escapes (\n, \u003d, %3D) and colour codes end in a letter or digit, yet a new word follows.
_WORD_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-fA-F]{4})|(?<=%[0-9A-F]{2})|(?<=[\d\[][mK]))"
)
_QUOTE = r"""(?:\\{0,7}["'])"""
_BASE64 = r"(?:[A-Za-z0-9+/]++|\\/)"
_BASE64_REST = rf"{_BASE64}*+(?:(?:\r?\n|\\n)(?=[\w+/]{{60}}|[\w+/]++=){_BASE64}++)*+={{0,2}}"


def _context(
    kind: str, triggers: Sequence[str], pattern: str, accept: Callable[[str], bool] = bool
) -> Rule:
    """A secret known by its surroundings: the group `secret`, if `accept` agrees."""
    compiled = cache(lambda: re.compile(pattern, re.ASCII))  # a short run meets few triggers

    def find(text: str, at: int) -> tuple[int, int] | None:
        if not (match := compiled().match(text, at)):
            return None
        if match["secret"] and accept(match["secret"]):
            return match.span("secret")
        return match.end(), match.end()

    return Rule(kind, triggers, find)


def _token(kind: str, prefixes: str, rest: str) -> Rule:
    """A secret known by its shape: one of the space-separated prefixes, then `rest`."""
    prefix = "|".join(map(re.escape, prefixes.split()))
    return _context(kind, prefixes.split(), rf"{_WORD_START}(?P<secret>(?:{prefix}){rest})")


def _option(command: str, option: str) -> Rule:
    """A password that follows `option` on a command line, continuation lines included."""
    arguments = rf"(?:\\\r?\n|(?!{command} |&&|; )[^\n|]){{0,2000}}?"
    value = r"""(?P<secret>(?<=")[^"\n]++|(?<=')[^'\n]++|[^\s"'`\\]++)"""
    pattern = rf"{command} {arguments}(?<=\s){option}{_QUOTE}?{value}"
    return _context("password", [f"{command} "], pattern, is_literal)


def _holds_session(cookies: str) -> bool:
    values = (cookie.partition("=")[2] for cookie in cookies.split(";"))
    return any(is_opaque(value) and not value.isdigit() for value in values)


# fmt: off
_TOKENS = (
    _token("agent-memory-key",   "amk_", r"[\w-]{40,}"),
    _token("anthropic-key",      "sk-ant-", r"(?!your)[\w-]{20,}"),
    _token("openai-key",         "sk-proj- sk-svcacct- sk-admin-", r"(?!your)[\w-]{20,}"),
    _token("openrouter-key",     "sk-or-v1-", r"\w{32,}"),
    _token("openai-key",         "sk-", r"(?:\w{1,12}-)?[A-Za-z0-9]{20}[\w-]*"),
    _token("xai-key",            "xai-", r"[A-Za-z0-9]{32,}"),
    _token("groq-key",           "gsk_", r"[A-Za-z0-9]{32,}"),
    _token("perplexity-key",     "pplx-", r"[A-Za-z0-9]{32,}"),
    _token("replicate-token",    "r8_", r"[A-Za-z0-9]{32,}"),
    _token("huggingface-token",  "hf_ api_org_", r"[A-Za-z0-9]{30,}"),
    _token("langsmith-key",      "lsv2_pt_ lsv2_sk_", r"\w{32,}"),
    _token("google-key",         "AIza", r"[\w-]{30,}"),
    _token("google-oauth",       "ya29.", r"(?:\w\.)?[\w-]{20,}"),
    _token("google-oauth",       "GOCSPX- 1//0", r"[\w-]{24,}"),
    _token("aws-access-key",     "AKIA ASIA ABIA", r"[A-Z0-9]{16}(?![A-Z0-9])"),
    _token("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", r"[A-Za-z0-9]{40,}"),
    _token("databricks-token",   "dapi", r"[0-9a-f]{32,}(?:-\d+)?"),
    _token("supabase-key",       "sbp_ sb_secret_", r"[\w-]{30,}"),
    _token("tailscale-key",      "tskey-", r"[\w-]{24,}"),
    _token("github-token",       "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{20}\w*"),
    _token("github-token",       "github_pat_", r"\w{36,}"),
    _token("gitlab-token",       "glpat- gldt- glrt- glptt- glcbt-", r"[\w-]{20,}(?:\.\w+)*"),
    _token("npm-token",          "npm_", r"[A-Za-z0-9]{30,}"),
    _token("pypi-token",         "pypi-AgE", r"[\w-]{30,}"),
    _token("rubygems-key",       "rubygems_", r"[0-9a-f]{48,}"),
    _token("docker-token",       "dckr_pat_ dckr_oat_", r"[\w-]{20,}"),
    _token("slack-token",        "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[\w-]{9,}"),
    _token("stripe-key",         "sk_live_ sk_test_ rk_live_ rk_test_", r"[A-Za-z0-9]{16,}"),
    _token("stripe-key",         "whsec_", r"[A-Za-z0-9+/]{24,}=*"),
    _token("shopify-token",      "shpat_ shpca_ shppa_ shpss_", r"[A-Za-z0-9]{32,}"),
    _token("sendgrid-key",       "SG.", r"[\w-]{16,32}\.[\w-]{30,}"),
    _token("twilio-key",         " ".join(f"SK{n:x}" for n in range(16)), r"[0-9a-f]{31}\b"),
    _token("atlassian-token",    "ATATT3", r"[\w=-]{40,}"),
    _token("linear-key",         "lin_api_", r"[A-Za-z0-9]{32,}"),
    _token("notion-token",       "ntn_", r"[A-Za-z0-9]{40,}"),
    _token("postman-key",        "PMAK-", r"[0-9a-f-]{50,}"),
    _token("grafana-token",      "glsa_ glc_", r"[\w+/]{32,}=*"),
    _token("sentry-token",       "sntrys_ sntryu_", r"[\w+/=]{40,}"),
    _token("doppler-token",      "dp.pt. dp.st. dp.sa.", r"(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}"),
    _token("vault-token",        "hvs. hvb. hvr.", r"[\w-]{24,}"),
    _token("age-key",            "AGE-SECRET-KEY-1", r"[A-Z0-9]{50,}"),
)
# fmt: on

_CONTEXTS = (
    # The second alternative steps over base64-encoded JSON that is not a token.
    _context(
        "jwt",
        ["eyJ"],
        rf"{_WORD_START}(?:(?P<secret>eyJ[\w-]{{8,}}+\.[\w-]*+(?:\.[\w-]++){{1,3}})|eyJ[\w-]*+)",
    ),
    # A secret key has no prefix, but a downloaded CSV puts it straight after its id.
    _context(
        "aws-secret-key",
        ["AKIA", "ASIA"],
        r"""A[KS]IA[A-Z0-9]{16}[\s,:"']{1,8}(?P<secret>[A-Za-z0-9+/]{40})(?![\w+/])""",
    ),
    _context("azure-signature", ["sig="], rf"{_WORD_START}sig=(?P<secret>[\w%+/]{{30,}}=?)"),
    _context(
        "aws-signature", ["X-Amz-Signature="], r"(?i)X-Amz-Signature=(?P<secret>[0-9a-f]{32,})"
    ),
    _context(
        "slack-webhook",
        ["hooks.slack.com/"],
        r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{20,})",
    ),
    _context(
        "discord-webhook", ["/api/webhooks/"], r"/api/webhooks/\d{15,22}/(?P<secret>[\w-]{30,})"
    ),
    _context("telegram-token", [":AA"], r"(?<=\d{8}):(?P<secret>AA[\w-]{30,})"),
    # `host:8080/a@b` is a port and a path, and `image:tag@sha256:` a digest.
    _context(
        "password",
        ["://"],
        r"""(?x) :// [^\s:/?\#"'<>\[]{0,256}+ :
            (?! (?:\d{1,5} | \$\w+ | \$?\{\w*\} | port | PORT) [/?\#,'\\)] )
            (?P<secret> (?:(?!://)[^\s@"`])*+ (?:@[^\s@/?,"'`\\]*+(?=@))*+ ) @ (?!sha256:)""",
        is_literal,
    ),
    _context("url-token", ["://"], r"://(?P<secret>[\w-]{20,}+)(?::[\w-]{0,16})?@", is_opaque),
    _context(
        "authorization",
        ["authorization"],
        rf"""(?ix) authorization {_QUOTE}? \]? [ \t]* (?:=>|[:=,]) [ \t]* {_QUOTE}?
            (?:bearer|basic|token|bot|api-?key|negotiate|ntlm) [ ]+
            (?P<secret>[\w+/~-]++(?:[.:|][\w+/~-]++)*+=*)""",
        is_credential,
    ),
    _context(
        "authorization",
        ["bearer "],
        r"(?i)bearer (?P<secret>[\w+/~-]{16,}+(?:\.[\w+/~-]++)*+=*)",
        is_opaque,
    ),
    _context(
        "cookie",
        ["cookie:", 'cookie"', "cookie'", "cookie\\", "cookie "],
        rf"""(?ix) (?:cookie {_QUOTE}? : | (?<=--)cookie) [ ]? {_QUOTE}?
            (?P<secret>[\w.-]{{1,64}}=[^\s;"'`\\]*+ (?:;[ ]?[\w.-]{{1,64}}=[^\s;"'`\\]*+)*+)""",
        _holds_session,
    ),
    _context(
        "password",
        ["identified by '", "password '"],
        r"(?:IDENTIFIED BY|PASSWORD|(?<=with )password) '(?P<secret>[^'\n]++)'",
        is_literal,
    ),
    _option("curl", r"""(?:-[a-zA-Z]{0,4}u ?|--(?:proxy-)?user[ =])["']?[^\s:]{0,128}:"""),
    _option("mysql", r"-p(?!\d+:\d)"),
    _option("mysqldump", "-p"),
    _option("sshpass", "(?<=sshpass )-p ?"),
    _option("docker login", "-p "),
    _option("redis-cli", "-a "),
)

_BINARY_DATA = (
    _context("binary-data", [";base64,"], rf";base64,(?P<secret>{_BASE64}{_BASE64_REST})"),
    # How PNG, JPEG, GIF, WebP and PDF files begin in base64.
    _token("binary-data", "iVBORw0KGgo /9j/ R0lGOD UklGR JVBERi0", rf"[\w+/]{{40}}{_BASE64_REST}"),
)

# Specific before general: when two rules find the same secret, the earlier one names it.
RULES: Sequence[Rule] = (
    Rule("private", ["<private>"], blocks.find_private_span),
    Rule("private-key", ["-----BEGIN "], blocks.find_private_key),
    *_BINARY_DATA,
    *_TOKENS,
    *_CONTEXTS,
    Rule("secret", assignments.TRIGGERS, assignments.find_value),
)
