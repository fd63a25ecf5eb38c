"""Prepares text for a full-text index, in the same way for both back ends and for queries.

SQLite's index keeps no text, so removing a message means preparing its text again. A change to
`prepare_for_index` therefore needs a migration that rebuilds the index.
"""

import re
import unicodedata

from pipeline import lazy_regex

# The FTS5 tokenizer that splits and stems prepared text. SQLite's first migration has the same.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, Han. And Hangul, whose words
# carry their particles.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
# These ranges take milliseconds to compile. With `+`, a search would be several times slower.
_UNSPACED_RUN = lazy_regex.pattern(f"[{UNSPACED}][{UNSPACED}]*")
# A capital letter that starts a word inside a camelCase name.
_WORD_START = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# The rest of a name from such a letter, in a text whose characters are replaced by their classes.
# A pattern that starts with one letter is found several times faster than one with a range.
_CAMEL_CASE_TAIL = re.compile(rb"A(?:(?<=[a0]A)|(?<=AA)(?=aa))[Aa0]*")
_CLASSES = b"".join(
    b"A" if byte.isupper() else b"a" if byte.islower() else b"0" if byte.isdigit() else b" "
    for byte in (bytes([code]) for code in range(256))
)
_SYMBOL_NAME = re.compile(r"(?<!\w)([cCgG]\+\+|[cCfF]#)(?![+#a-zA-Z])")
_SHARP = re.compile(r"#(?<=[cCfF].)")
_VARIATION_SELECTOR = re.compile("[\ufe00-\ufe0f]")
_LONGEST_HEAD = 40


def prepare_for_index(text: str) -> str:
    """Return the normalized text, followed by the words inside its camelCase names."""
    text = normalize_text(text)
    names = []
    classes = text.encode("ascii", "replace").translate(_CLASSES)
    for tail in _CAMEL_CASE_TAIL.finditer(classes):
        earliest = max(0, tail.start() - _LONGEST_HEAD)
        start = classes.rfind(b" ", earliest, tail.start()) + 1 or earliest
        names.append(split_camel_case(text[start : tail.end()]))
    return "\n".join([text, *names]) if names else text


def normalize_text(text: str) -> str:
    """Return the text in NFKC form, with each character of an unspaced script set apart.

    Names such as C++ and C# are spelled out, since the tokenizer would drop their symbols.
    """
    if not text.isascii():
        text = _VARIATION_SELECTOR.sub("", unicodedata.normalize("NFKC", text))
        text = _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)
    if "++" in text or _SHARP.search(text):  # far quicker than looking for the names
        text = _SYMBOL_NAME.sub(_spell_out, text)
    return text.replace("\0", " ")


def starts_unspaced(word: str) -> bool:
    """Return whether a word starts with a character of a script that is written without spaces."""
    return not word.isascii() and bool(_UNSPACED_RUN.match(word))


def split_camel_case(name: str) -> str:
    """Split a camelCase name into words: `parseHTTPHeader` gives `parse HTTP Header`."""
    return _WORD_START.sub(lambda capital: " " + capital[0], name)


def _spell_out(name: re.Match[str]) -> str:
    return name[0][0].lower() + ("sharp " if name[0].endswith("#") else "plusplus ")
