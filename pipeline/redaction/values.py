"""Tests of what a value looks like, from a placeholder up to a generated secret."""

import re

from pipeline import lazy_regex

MARKER = lazy_regex.pattern(r"\[REDACTED:([a-z0-9-]{1,32})\]")

# A stand-in must match as a whole: a random password may well begin with `$` or `<`.
_VARIABLE = r"(?:[A-Z_][A-Z0-9_]*+|[a-z_][a-z0-9_]*+(?:[A-Z][a-z]++)*+|(?:[A-Z][a-z]++)++)"
_INTERPOLATION = rf"""(?:
      \$?\{{\{{ (?: [ ][^{{}}]*+ (?:\}}\}}|$) | \.?{_VARIABLE} (?:\.\w++)*+ \}}\}} | $ )
    | [$\#]?\{{ (?:{_VARIABLE}|\d?) (?:\.\w++|\[[^\]]*+\]|\([^)]*+\))*+
        (?: (?:![rs])? \}} | :[-?=+] [^{{}}]*+ (?:\}}++|$) | :[\w.:]*+\}} | [ ][^{{}}]*+\}} )
    | (?: \$\{{ [A-Za-z_.]*+ | \{{ [a-z_.]{{4,}}+ ) $
    | \$\( (?: [a-z][a-z0-9_-]++ | [A-Z_]++ | < ) (?: \) | [ ].*+ | $ )
    | \$ (?:env:)? {_VARIABLE} (?:(?:->|\.|::)\w++)*+ | \$\d
    | %\(\w++\)[sr] | %[A-Z_]++% | %[srvq] | <%=?[ ].*+
    | \[REDACTED:[a-z0-9-]++\]
)"""
_PLACEHOLDER = lazy_regex.pattern(
    rf"""(?x)
      \\? (?:[a-z]++[ :_-])? {_INTERPOLATION} (?: [ :/@._-]?+ {_INTERPOLATION} )*+ (?:\\n|\W)?
    | < {_VARIABLE} (?:[ _.-] [A-Za-z]++)*+ >? | \[ {_VARIABLE} (?:[ _-] [A-Za-z]++)*+ \]
    | \( [a-z]++ (?:[ ][a-z]++)*+ \)
    | (?:[A-Z0-9]++_)* (?:KEY|TOKEN|SECRET|PASSWORD|PASS|PWD) | __[A-Z_]++
    | (?i: [\w-]{{0,16}}? (?:x{{4,}}|\*{{3,}}|\.{{3}}|…) | x++ ) | \W{{,5}} | (\W)\1++
    | (?i: (?:[a-z]++[_-]){{0,3}} your[ _-][\w -]*+ | [a-z _-]*[ _-]here )
    | (?i: none | null | nil | undefined | true | false | yes | no | todo | example | dummy
         | redacted | placeholder | change[_-]?me | replace[_-]?me | pass(?:word)? | pwd | token )
    """
)
_LOCATION = lazy_regex.pattern(
    r"""(?x)
      (?: ~ | \.{1,2} | \$\{?[A-Z_]++\}? )? (?: / [a-z_.][a-z0-9_.-]*+ ) (?: /[\w.@/ -]*+ )?
    | /(?:Users|Volumes|Library)/.*+ | [a-z]{2,}+://.*+ | arn:aws.*+ | [A-Z]:\\[\w\\. -]*+
    | [\w./-]+ \. (?:pem|key|json|txt|env|p12|pfx|ya?ml|py|go|[jt]sx?|rs|java|md) (?::\d++)*+
    """
)
_SEPARATED_WORD = r"(?:(?:[A-Z]?[a-z]++(?:[A-Z][a-z]++)*+|[A-Z]++)\d{0,3}+|\d{1,4}+)"
_SEPARATED_WORDS = lazy_regex.pattern(rf"(?:[_./:-]*+{_SEPARATED_WORD}(?=[_./:-]|$)){{2,}}+")
_WORD = lazy_regex.pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_TOKEN_ALPHABET = lazy_regex.pattern(r"[\w+/.:|%~-]+=*", re.ASCII)
_PLAIN_WORD = lazy_regex.pattern(r"\(?(?:[A-Za-z][a-z'-]++|[aAI]|[A-Z]{2,}+)\)?[,.:;?!]?")
_DIGIT = lazy_regex.pattern(r"\d")
_MIXED = lazy_regex.pattern(r"(?=.*[A-Za-z])(?=.*\d|.*\w[!@#$%^&*+~]+\w)(?!.*(?:==.|\(\)))\S{6,}")
# Names of algorithms, types and versions, which have digits as a password does.
_TECHNICAL_TERM = lazy_regex.pattern(
    r"""(?x)
      (?i: (?:hmac-?|scram-)?sha-?(?:[13]|224|256|384|512) | md5 | (?:aes|[hre]s)-?(?:128|256|512)
        | rsa-?\d048 | rsa-?4096 | utf-?(?:8|16|32) | base(?:32|58|64|85) | argon2 | pbkdf2
        | pkcs\#?\d\d? | (?:ed|x)(?:448|25519) | x\.?509 | x86 | oauth[12] | (?:tls|ssl)v?[123]
        | http[123] | (?:rfc|iso|bip|cve)-?\d++ | (?:u?int|float|bytes)(?:8|16|32|64|128|256)
        | python[23] | ipv[46] | secp\d{3}[kr]1 | chacha20 | latin-?1 | fido2
      ) (?: [a-z]{1,3}+ | (?: [A-Z][a-z]{2,}+ | [_.-][A-Za-z\d]++ )++ )?
    | \d++ - [a-z-]++ | v? \d++ (?:\.\d++){2,}
    """
)
_FUNCTION_WORDS = frozenset(
    """a about an and any are as at be been but by can does for from has have how if in into is it
    its may must no not of on only or our should so than that the then this to use used was we
    were what when which why will with would you your""".split()  # noqa: SIM905
)


def words_in(name: str) -> list[str]:
    """Split a name in snake, kebab or camel case."""
    return _WORD.findall(name)


def is_literal(value: str) -> bool:
    """Is it a value at all, and not `${SECRET}`, `<password>`, `your-key-here` or the like?"""
    return not _PLACEHOLDER.fullmatch(value)


def is_plausible(value: str) -> bool:
    """Could it be a password? Any literal could, but for one that says where a secret is kept."""
    return len(value) >= 3 and is_literal(value) and not is_location(value)


def is_location(value: str) -> bool:
    """Is it a path or URL?"""
    return _LOCATION.fullmatch(value) is not None and not is_random(value)


def is_sentence(text: str) -> bool:
    """Is it part of a sentence, as opposed to the unrelated words of a passphrase?"""
    words = text.split()
    if len(words) < 2 or _FUNCTION_WORDS.isdisjoint(word.lower() for word in words):
        return False
    plain = [word for word in words if _PLAIN_WORD.fullmatch(word)]
    return len(plain) >= 2 and sum(map(len, plain)) >= 0.3 * sum(map(len, words))


def is_technical_term(value: str) -> bool:
    """Is it a name such as `sha256` or `Uint8Array`?"""
    return _TECHNICAL_TERM.fullmatch(value) is not None


def is_mixed(value: str) -> bool:
    """Does it mix letters with digits or symbols, as no word of a sentence does?"""
    return bool(_MIXED.fullmatch(value)) and is_plausible(value) and not is_technical_term(value)


def is_credential(value: str) -> bool:
    """Is it a literal, and not the next word of a sentence such as "Bearer tokens expire"?"""
    return is_literal(value) and not re.fullmatch(r"[A-Z]?[a-z]{1,14}|[a-z_]*token|.{,5}", value)


def is_opaque(value: str) -> bool:
    """Could it have been generated? Hex and UUIDs could; `bert-base-2` could not."""
    if len(value) < 8 or not _is_single_token(value) or is_technical_term(value):
        return False
    return is_plausible(value) and (_DIGIT.search(value) is not None or is_random(value))


def is_random(value: str) -> bool:
    """Is it a long jumble of both cases? Hashes, UUIDs and camel-case names are not."""
    return len(value) >= 20 and ":" not in value and _is_single_token(value) and is_jumble(value)


def is_jumble(value: str) -> bool:
    """Does it change case every two or three characters, as random text does and names do not?"""
    if value in (value.lower(), value.upper()):
        return False
    words = words_in(value)
    length = sum(map(len, words))
    in_long_words = sum(len(word) for word in words if len(word) >= 4 and not word.isupper())
    return length < 3.6 * len(words) and in_long_words < 0.65 * length


def _is_single_token(value: str) -> bool:
    return _TOKEN_ALPHABET.fullmatch(value) is not None and not _SEPARATED_WORDS.fullmatch(value)
