"""Finds the lines that say why a command failed, in a form that is the same when it fails again.

A hook loads this for every failed command, so it imports nothing slow, and tests words with sets
because a long pattern takes time to compile.
"""

import re

MAX_ERRORS = 5  # of one output
MAX_WORDS = 30  # of one error
READ_LENGTH = 3000  # characters at each end of an output, all of which are in the index

_LINE_LENGTH = 500
_CHECKSUM_PRIME = 65521
_DETAILS = (
    r"(?<![^\s\"'`(\[=:])[\w.@~+-]*/(?:[\w.@~+-]*/)*"  # the directories of a path
    r"|\b(?:0x)?(?=[a-fA-F-]*\d)[0-9a-fA-F]{7,}(?:-[0-9a-fA-F]{4,})*\b"  # a hash, or another id
    r"|\b\d+(?:\.\d+)*[a-zA-Z]{0,2}\b"  # a number, with its unit
)
_DIAGNOSTIC = r"\S+\.\w+[:(]\d+[:,]\d+\)?:"  # as compilers and linters start one: a.go:3:14:
_ENDS_OF_A_PLACE = tuple("0123456789)")


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A line reports an error if it has one of these words or phrases, or starts as a diagnostic does.
_ERROR_WORDS = _set_of(
    """cannot denied err error exception failed fatal illegal invalid missing panic refused rejected
    unable undefined unexpected unknown unrecognized unresolved unsupported"""
)
_ERROR_PHRASES = (
    " already ", " can t ", " could not ", " couldn t ", " does not ", " is not ", " must be ",
    " no matches ", " no module ", " no space ", " no such ", " not a ", " not found ",
    " not installed ", " not permitted ", " not running ", " not set ", " requires ", " timed out ",
)  # fmt: skip
_ERROR_STARTS = ("> Could not find ", "symbol: ")  # Gradle and javac give the cause in such a line
# Where tests have failed, only an exception, a diagnostic or one of these phrases counts.
_FAILED_TEST_SIGNS = (
    "--- FAIL", "FAILED ", "= FAILURES =", "\nFAIL: ", "\nnot ok ", "\nTests: ", " failing\n",
    "Failed Tests", "Failures:", "FAILURES!", "Failed!", "... FAILED",
)  # fmt: skip
_SETUP_PHRASES = (
    " already in use ", " cannot find module ", " command not found ", " connection refused ",
    " econnrefused ",
)  # fmt: skip
# A line with one of these is about a test's expectation, is advice, or is only being logged.
_NO_ERROR_WORDS = _set_of(
    """assert asserting assertion assertionerror assertionfailederror debug expect expected got hint
    info information interrupted passed usage verbose want wanted warn warning"""
)
_NO_ERROR_STARTS = (
    "--- ", "=== ", "FAIL", "not ok", "✗", "✕", "●", "×", "+", ">", "//", "#", "<tool_use_error",
    "at ", "File ", "raise ", "throw ", "return ", "if ", "except ", "The user ", "Permission to ",
    "note: ", "= note: ", "help: ", "Run ", "Try ",
)  # fmt: skip
# These only say that something failed, after another line has said why.
_SUMMARY_PHRASES = (
    " exit code ", " exit status ", " exited with ", " failed for task ", " lifecycle ",
    " npm err command ", " npm err failed ", " npm err path ", " npm error command ",
    " npm error location ", " npm error path ", " npm error workspace ", " previous error",
    " above exception ", " build stopped ", " command timed out ", " err fix the ",
    " error fix the ", " not a problem with ",
    " please refer to ", " potentially fixable ", " re run maven ", " script failed ",
    " test failures ", " to rerun pass ",
)  # fmt: skip
# These are the same line for faults that have nothing in common.
_VAGUE_PHRASES = (
    " cannot find symbol ", " cannot read properties of ", " division by zero ",
    " mismatched types ", " nonetype object ", " nullpointerexception ", " nullreferenceexception ",
)  # fmt: skip
_SHELL_WORDS = _set_of("bash eval line sh zsh")  # each agent's shell starts a message differently
# An error says nothing in particular if these words are all that it has.
_GENERIC = _ERROR_WORDS | _set_of(
    """a abort aborted aborting above address all an and argument at automatic bash be been below
    bounds build call can caused cd check checked checks code command commands commit compilation
    compile complete completed conflicts context core could deadline dereference details did
    directory due dumped during elifecycle errors eval exceeded execution exit exited failure
    failures fault file files find finished fix following for found from handling has http in index
    indexerror is issue issues it job last length line lint list log make memory merge message
    more most nil no non not npm null occurred of on one open or out output permission pointer
    previous problem problems process range re recent recipe recovered repanicked request result
    returned run running runtime script see segmentation sh some source status step such t target
    task terminated test tests the then there this timed timeout to traceback try warnings was were
    while with zero zsh"""
)


def without_details(text: str) -> str:
    """Return a text without its directories, ids and numbers."""
    return re.sub(_DETAILS, " ", text)


def errors_in(output: str, command: str, at_most: int = MAX_ERRORS) -> dict[str, str]:
    """Return the first lines of a failure that name a particular error, each under its key.

    A key is the line's words without its details. A line such as "exit code 1", a failed assertion
    or a test's log is no particular error.
    """
    is_test_run = any(sign in output for sign in _FAILED_TEST_SIGNS)
    if len(output) > 2 * READ_LENGTH:
        start = output[:READ_LENGTH].rpartition("\n")[0]
        end = output[-READ_LENGTH:].partition("\n")[2]
        output = f"{start}\n{end}"
    if "\x1b" in output:
        output = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output)
    program = command.lstrip().partition(" ")[0]
    errors: dict[str, str] = {}
    for line in output.splitlines():
        line = _without_prefix(line.strip()[:_LINE_LENGTH])
        if len(errors) < at_most and _reports_error(line, is_test_run):
            words = _words(without_details(line))[:MAX_WORDS]
            while words and words[0] in _SHELL_WORDS:
                del words[0]
            # A program starts its messages with its own name.
            is_signed = line.startswith(f"{program}: ") and "command not found" not in line
            if len(words) > 2 and not _GENERIC.issuperset(words[1:] if is_signed else words):
                errors.setdefault(" ".join(words), line)
    return errors


def is_specific(key: str) -> bool:
    """Return whether an error says so much that it is the same whichever command reports it."""
    return len(set(key.split()) - _GENERIC) > 2


def checksum(key: str) -> str:
    """Return four hexadecimal digits for a key, which are too few to reveal its words."""
    return f"{int.from_bytes(key.encode()) % _CHECKSUM_PRIME:04x}"


def _words(text: str) -> list[str]:
    """Return a text's words, except numbers and any that the index may split in another way."""
    found = re.findall(r"[^\W_]+", text.lower())
    return [word for word in found if word.isascii() and not word.isdigit()]


def _without_prefix(line: str) -> str:
    """Return a line without the label that an agent or a task runner puts before it."""
    line = line.removeprefix("Output: ")
    name, _, rest = line.partition("] ")
    is_name = name.startswith("[") and " " not in name and name[1:].lower() not in _ERROR_WORDS
    return rest.strip() if is_name else line


def _reports_error(line: str, is_test_run: bool) -> bool:
    """Return whether a line reports an error. Tests print errors on purpose, so fewer count."""
    if line.startswith(_ERROR_STARTS):
        return True
    if line.startswith(_NO_ERROR_STARTS) or line.endswith("{") or " +0x" in line or "*** [" in line:
        return False
    if line.endswith("..Failed"):  # the name of one of pre-commit's checks
        return False
    place, colon, rest = line.partition(": ")
    if colon and place.endswith(_ENDS_OF_A_PLACE) and re.match(_DIAGNOSTIC, line):
        return not rest.startswith(("warning", "note"))
    words = _words(line)
    spaced = f" {' '.join(words)} "
    if any(each in spaced for each in _SUMMARY_PHRASES + _VAGUE_PHRASES):
        return False
    name = place.rpartition(" ")[2]
    if colon and name.endswith(("Error", "Exception")) and name != "Error":
        return "Assert" not in name
    if not _NO_ERROR_WORDS.isdisjoint(words):
        return False
    if is_test_run:
        return any(each in spaced for each in _SETUP_PHRASES)
    return not _ERROR_WORDS.isdisjoint(words) or any(each in spaced for each in _ERROR_PHRASES)
