"""Tells code from a password, where a secret's name is given a value without quotes.

A value is code only if it reads as code from start to end, so that a random password is not
let through for the way that it begins.
"""

import re

from pipeline import lazy_regex
from pipeline.redaction.fields import LINE_NUMBER
from pipeline.redaction.values import is_jumble, is_mixed, is_random, is_technical_term, words_in

_CONTEXT_CHARS = 240

_STRING = lazy_regex.pattern(r"""(?<![\w)\]])[bfru]{0,2}("|'|`)(?:\\.|(?!\1).)*+\1(?!\w)""")
_COMMENT = lazy_regex.pattern(r"[ \t]+(?:#|//|/\*) .*")
_NAME = r"(?:[$@]?[A-Za-z_]\w*+|\#[a-z]\w++)"
_PATH = rf"{_NAME}(?:(?:[?!]?\.|->|::){_NAME})*+"
_REFERENCE = lazy_regex.pattern(rf"(?:\*{{1,2}}|&|!{{1,2}}|\.{{3}}|:|\[\])?(?P<path>{_PATH})[!?]?")
# One operand or operator after another, with nothing between them that a parser would refuse.
_EXPRESSION = lazy_regex.pattern(
    rf"""(?x)
    (?: (?: {_NAME} | \d[\d_.]*+ | 0x[0-9a-fA-F]++ | "" ) (?![\w"$@\#])
      | [(\[{{<,;:] [ ]*+ [*&!-]{{0,2}}+
      | \] (?=[a-z]{{3}}) | [)\]}}>] (?![\w"$@\#])
      | [?!]?\. | -> | [!?] (?![\w"]) | = (?![=>]) | [+*/%-] (?=[\w(])
      | [ ]++ (?: [-+*/%|&^?:=<>!]{{1,3}}+ (?:[ ]++|$) )? [*&!']?+
    )++"""
)
_OPERATOR = lazy_regex.pattern(r"[(\[{<]|[ ](?:[-+*/%|&?:=<>!]{1,3}|or|and|if|as|in|is)(?:[ ]|$)")
_KEYWORD = lazy_regex.pattern(
    r"(?:&'[a-z]+|&mut|await|new|yield|lambda|function|func|async|typeof|not"
    r"|mut|impl|dyn|try|match|case)[ :(]"
)
_BRACKETS = lazy_regex.pattern(r"\([^()\[\]{}]*+\)|\[[^()\[\]{}]*+\]|\{[^()\[\]{}]*+\}")
_ENDS_ARGUMENT = lazy_regex.pattern(
    r"""(?xm) [,;)}\]`]{1,4} [:.]?
        (?: [ ](?:[ ]|[A-Za-z_]{2}|[{}=*/\#-]|\w[ :=,)]) | [ ]?\r?$ | \\n )
    | [,;] [a-z]{3}\w*+ [=:,)}] | [ ]?[{}]\r?$ | [ ][})\]] (?:\W|$)"""
)
_SETTING = lazy_regex.pattern(
    r"(?:process\.env|import\.meta|os|self|settings|config|args)\.[A-Za-z_]{3}"
)
_MINIFIED_VALUE = lazy_regex.pattern(r"[!\w$.]{0,24}+[,;(){}?|&]")
_KEY_TYPE = lazy_regex.pattern(r"\w+(?:Private|Public|Signing)Key\w*")
_CODE_WORD = lazy_regex.pattern(
    r"""(?xi)
      str | string | bytes? | int | bool | boolean | number | any | object | unknown | void | text
    | never | buffer | char | varchar | dict | list | type | callable | symbol | array | option
    | optional | required | default | argument | parameter | instead | lambda | result | hashed
    | credentials? | passphrase | passwd | pwd? | apikey | username | command | requires | value
    | input | data | key | token | secret(?:str|bytes|string|key|value) | securestring | flag
    | enabled | disabled | missing | invalid | unset | empty | hidden | masked | read | write
    | options | flags | arguments | inherit | ok | failed | set | prompt | stdin | env | self | this
    """
)
_RECEIVERS = lazy_regex.pattern(
    r"""(?xi)
      self | this | cls | os | process | import | env | args? | opts? | options | config | conf
    | cfg | settings | params | props | req | request | ctx | var | local | data | module | secrets
    | values | user | form | body | state | t | typing | z | schema | types?
    """
)
_PROGRAMMING_WORDS = frozenset(
    """array auth buf buffer bytes config credential credentials creds data encrypted env hash
    hashed input key param pass passphrase passwd password pw pwd raw ref secret str string token
    type val value""".split()  # noqa: SIM905
)
_SIGN_OF_CODE = lazy_regex.pattern(
    rf"""(?xm)
      [{{;(]$ | \b(?:self|this)\. | \"\"\" | => | := | [a-z]\((?:\)|[\w"'].*\)[:;,]?$)
    | ^{LINE_NUMBER} [ \t+-]*+
      (?: (?:def|class|return|func|fn|import|const|let|var|pub|interface|assert|elif)[ ]
        | (?:if|for|while|else|try|except)\b.*:$ | (?:Args|Attributes|Parameters):?$ | :param[ ]
        | \w++:[ ](?:str|int|bool|string|number|boolean|bytes|float|Optional)\b )
    """
)
_ADDRESS_OR_FRAGMENT = lazy_regex.pattern(
    r"""(?x) [\w.-]+@[\w-]+\.[a-z.]+ | [a-z/-]+/[\w./-]+                # an address or a path
    | [a-z_]{2,}=.* | [(:].* | .*[(\[{].*(?<![\w!])"""
)
_INI_SECTION = lazy_regex.pattern(rf"(?m)^{LINE_NUMBER}\[[\w .:\"-]++\]\r?$")


def is_expression(value: str) -> bool:
    """Is it a call, a subscript, a collection, a generic type or an operation?"""
    code = _COMMENT.sub("", _STRING.sub('""', value)).replace("?.[", "[").replace("?.(", "(")
    if _KEYWORD.match(code):
        return True
    code = re.sub(r"^[&*]+(?=\[)", "", code)  # a reference to an array
    head = _REFERENCE.match(code)
    if not _OPERATOR.match(code, head.end() if head else 0):
        return False
    path = head["path"] if head else ""
    if len(path) > 4 and is_jumble(path) and not _has_word(path):
        return False
    if _is_plain(path) and " " in code:
        return True
    return _is_well_formed(code) and (_has_word(code) or not is_jumble(code))


def reads_a_setting(line: str) -> bool:
    """Is it the little code that may follow `NAME=`: a keyword argument that looks a value up?"""
    if _SETTING.match(line):
        return True
    argument = re.match(r"[a-zA-Z_]++(?=[,)])", line)
    is_variable = argument is not None and names_a_secret(argument[0]) and _is_plain(argument[0])
    return is_variable or (_is_plain(line.partition("(")[0]) and is_expression(line))


def is_continued(rest: str) -> bool:
    """Could it be the rest of a line of code, after an operand?"""
    return is_expression(f"(value{rest}") or is_expression(f"(value{rest})")


def is_minified(before: str, line: str) -> bool:
    """Is the name between these in a line of code that has no spaces to end a value?"""
    is_dense = len(before) >= 150 and before.count(" ") < 16 and "\\n" not in before
    return is_dense and _MINIFIED_VALUE.match(line) is not None and "{" in before + line


def is_reference(value: str, text: str, start: int, is_spaced_equals: bool) -> bool:
    """Is the value at `start` a variable, an attribute or a type?

    A word could be any of those or a password, so the lines around it decide.
    """
    if not (reference := _REFERENCE.match(value)) or is_random(path := reference["path"]):
        return False
    is_argument = _ENDS_ARGUMENT.match(text, start + reference.end()) is not None
    if not is_argument and reference.end() < len(value):
        return False
    if is_code_word(path):
        return True
    parts = re.split(r"[?!]?\.|->|::", path)
    words = [word.lower() for word in words_in(path)]
    is_programming = not _PROGRAMMING_WORDS.isdisjoint(words)
    if is_jumble(path) and not (is_programming and _has_word(path)) and len(path) > 5:
        return False
    if len(parts) > 1 and (is_programming or _RECEIVERS.fullmatch(parts[0])):
        return True
    if _KEY_TYPE.fullmatch(path):
        return True
    if len(parts) == 1 and re.search(r"\d", path) and not is_programming:
        return is_argument and len(path) < 5 and not is_jumble(value)
    if is_jumble(value) and len(value) > reference.end() + 4 and not _has_word(path):
        return False
    if is_argument or _is_amid_code(text, start):
        return not re.search(r"[a-z]\d{3,}$", path)
    is_compound = len(words) > 1 and not words[-1].isdigit()
    return is_spaced_equals and is_compound and not _is_in_ini_file(text, start)


def is_code_word(word: str) -> bool:
    """Is it the name of a type, or a word that describes a setting?"""
    return bool(_CODE_WORD.fullmatch(word)) or is_technical_term(word)


def names_a_secret(value: str) -> bool:
    """Is it made only of the words that code uses for secrets, as `access_token` is?"""
    words = [word.lower() for word in words_in(value)]
    return not _PROGRAMMING_WORDS.isdisjoint(words) and not any(map(str.isdigit, words))


def _is_in_ini_file(text: str, at: int) -> bool:
    return _INI_SECTION.search(text, max(at - 4 * _CONTEXT_CHARS, 0), at) is not None


def _is_plain(path: str) -> bool:
    """Is it a name that a person would write, and that chance is unlikely to?"""
    return re.fullmatch(_PATH, path) is not None and _has_word(path) and len(path) > 2


def _is_amid_code(text: str, at: int) -> bool:
    return _SIGN_OF_CODE.search(text[max(at - _CONTEXT_CHARS, 0) : at + _CONTEXT_CHARS]) is not None


def _has_word(code: str) -> bool:
    return (
        re.search(
            r"[A-Za-z][a-z]{4}|[A-Za-z][a-z]{2}[A-Z][a-z]{2}|[A-Z]{2}_[A-Z]{2}|\b(?:get|env|str|new|read|auth|pw|pwd|args|opts|conf|cfg|self|this|None|data|key)\b",
            code,
        )
        is not None
    )


def _is_well_formed(code: str) -> bool:
    """Does the code parse?

    Brackets may stay open only where the line breaks off, and close only where it ends.
    """
    if not _EXPRESSION.fullmatch(code):
        return False
    unmatched = code
    count = 1
    while count:
        unmatched, count = _BRACKETS.subn("", unmatched)
    if re.search(r"[(\[{]", unmatched) or unmatched.count("<") > unmatched.count(">"):
        is_call = code[-1] in "(," and not is_jumble(code)
        breaks_off = is_call or (code[-1] in "([{<," and _has_word(code[:12]))
        return len(code) < 6 or " " in code or breaks_off
    return True


def stands_out(value: str) -> bool:
    """Is it neither a word nor a piece of code, so that it could only be a secret?"""
    if is_random(value):
        return True
    if not is_mixed(value) or _is_identifier(value) or is_expression(value):
        return False
    return not _ADDRESS_OR_FRAGMENT.fullmatch(value)


def _is_identifier(value: str) -> bool:
    """Is it a name from code that has a digit in it, such as `oauth2_client` or `rsa.Key2`?"""
    reference = _REFERENCE.fullmatch(value.rstrip(",;"))
    if not reference or is_random(value):
        return False
    is_compound = re.search(r"[a-z]\d*[_.][A-Za-z]{2}|^[A-Z0-9]+_[A-Z0-9_]+$", value) is not None
    return (is_compound and not re.search(r"\d{4}|\d[a-z]", value)) or value.startswith(
        ("Test", "*", "&")
    )
