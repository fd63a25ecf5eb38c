"""Passwords that a program takes from a short flag or from its input, where nothing names them."""

from collections.abc import Callable, Sequence

from pipeline import lazy_regex
from pipeline.redaction import fields
from pipeline.redaction.fields import Span
from pipeline.redaction.values import is_plausible

_USER_AND = r"""["']?[^\s:]{0,128}:"""
_LOGINS = ("docker", "podman", "helm registry", "az", "oc", "cf", "skopeo", "oras", "buildah")

# Each program, with what comes directly before the password among its arguments.
PASSWORD_FLAGS = {
    "curl": rf"(?:-[a-zA-Z]{{0,4}}u ?|--(?:proxy-)?user[ =]){_USER_AND}",
    **dict.fromkeys(
        ("mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlsh", "mariadb", "mariadb-dump"),
        r"-p(?!\d+:\d)",
    ),
    **dict.fromkeys(("mongo", "mongosh", "mongodump", "mongorestore", "cqlsh"), r"-p (?!\d+:\d)"),
    **{f"{program} login": "-p ?" for program in _LOGINS},
    **dict.fromkeys(("sqlcmd", "bcp", "mosquitto_pub", "mosquitto_sub", "ipmitool"), "-P ?"),
    **dict.fromkeys(("ldapsearch", "ldapadd", "ldapmodify", "ldapwhoami"), "-w ?"),
    **dict.fromkeys(("zip", "unzip"), "-P "),
    "7z": "-p",
    "sshpass": "(?<=sshpass )-p ?",
    "redis-cli": "(?:-a|AUTH|auth) ",
    "openssl": "(?:-pass(?:in|out|word)? [\"']?pass:|-k )",
    "smbclient": r"-U ?[^\s%]{1,64}%",
    "htpasswd": r"-[a-zA-Z]*b[a-zA-Z]* (?:\S+ ){1,2}?(?=\S+(?:$|\n| [|&>]))",
    "rabbitmqctl": r"(?:add_user|change_password) \S+ ",
    "gh secret set": "(?:--body[ =]|-b ?)",
    "keyvault secret set": "--value[ =]",
    "secretsmanager": "--secret-string[ =]",
    "create secret generic": r"""--from-literal[ =]["']?[\w.-]+=""",
    "ConvertTo-SecureString": r"(?<=String )(?:-String )?(?=[\"'])",
    "net user": r"(?<=user )\S+ (?![/*])",
    "sqlplus": r"\w+/(?=\S+@)",
}
INPUT_TRIGGERS = (
    "sudo -s", "--password-stdin", "chpasswd", "passwd --stdin", "--with-token", "gh secret set",
    "--passphrase-fd", "secret put", "secret create",
)  # fmt: skip

_ECHOED = lazy_regex.pattern(
    r"""(?x) \b(?:echo(?:[ ]-[ne])?|printf(?:[ ]["']?%s(?:\\n)?["']?)?) [ ]
    (?P<argument> "[^\n]+" | '[^\n]+' | \S++ ) [ ]?\|[ ]? [^|\n]*+ $"""
)


def flag_finder(program: str, flag: str) -> Callable[[str, int], Sequence[Span]]:
    """Make the function that finds this program's password, on continuation lines too."""
    arguments = rf"(?:\\\r?\n|(?!{program} |&&|; )[^\n|]){{0,2000}}?"
    pattern = lazy_regex.pattern(rf"(?<![\w-]){program} {arguments}(?<=\s){flag}(?=\S)")

    def find(text: str, at: int) -> Sequence[Span]:
        if not (match := pattern.match(text, at)):
            return ()
        before = fields.line_before(text, match.end())
        span = fields.argument_span(text, match.end(), before, len(text))
        return [span if is_plausible(text[slice(*span)]) else (span[1], span[1])]

    return find


def find_piped(text: str, at: int) -> Sequence[Span]:
    """Return what is echoed into the program that reads a secret, whose trigger is at `at`."""
    before = fields.line_before(text, at)
    if text.startswith("sudo -s", at) or not (echoed := _ECHOED.search(before)):
        return ()
    start, end = (at - len(before) + offset for offset in echoed.span("argument"))
    if text[start] in "\"'":
        start, end = start + 1, end - 1
    if text.startswith("chpasswd", at):
        start = text.find(":", start, end) + 1 or start
    return [(start, end)] if is_plausible(text[start:end]) else ()
