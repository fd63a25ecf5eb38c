"""Secrets here are assembled at run time, so that no scanner finds one in the repository."""

import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.redaction import Passage, Redactor

redactor = Redactor()
redact = redactor.redact


def jumble(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def hexadecimal(length):
    return jumble(length, "0123456789abcdef")


def armour(edge, label="RSA PRIVATE KEY"):
    return f"-----{edge} {label}-----"


GITHUB_TOKEN = "ghp_" + jumble(36)
AWS_KEY_ID = "AKIA" + jumble(16).upper()
UUID = "0f5624cd-0a19-4bf7-8d27-9d5c7867bda9"
KEY_LINES = [jumble(192)[start : start + 64] for start in (0, 64, 128)] + [jumble(10) + "=="]
KEY = [armour("BEGIN"), *KEY_LINES, armour("END")]

TOKENS = [
    ("anthropic-key", "sk-ant-" + "api03-" + jumble(40) + "_-" + jumble(53)),
    ("openai-key", "sk-" + jumble(48)),
    ("openai-key", "sk-proj-" + jumble(9) + "_" + jumble(120)),
    ("xai-key", "xai-" + jumble(80)),
    ("groq-key", "gsk_" + jumble(52)),
    ("huggingface-token", "hf_" + jumble(34)),
    ("google-key", "AIza" + jumble(35)),
    ("google-oauth", "ya29." + jumble(100)),
    ("google-oauth", "GOCSPX-" + jumble(28)),
    ("aws-access-key", AWS_KEY_ID),
    ("digitalocean-token", "dop_v1_" + hexadecimal(64)),
    ("databricks-token", "dapi" + hexadecimal(32)),
    ("github-token", GITHUB_TOKEN),
    ("github-token", "github_pat_" + jumble(22) + "_" + jumble(59)),
    ("gitlab-token", "glpat-" + jumble(20)),
    ("npm-token", "npm_" + jumble(36)),
    ("pypi-token", "pypi-" + "AgE" + jumble(90)),
    ("slack-token", "xoxb-" + "1234567890-1234567890-" + jumble(24)),
    ("stripe-key", "sk_live_" + jumble(24)),
    ("shopify-token", "shpat_" + hexadecimal(32)),
    ("sendgrid-key", "SG." + jumble(22) + "." + jumble(43)),
    ("twilio-key", "SK" + hexadecimal(32)),
    ("vault-token", "hvs." + jumble(90)),
    ("age-key", "AGE-SECRET-" + "KEY-1" + jumble(58).upper()),
    ("jwt", ".".join(["eyJ" + jumble(33), "eyJ" + jumble(70), jumble(43)])),
    ("binary-data", "iVBORw0KGgo" + jumble(500) + "=="),
    ("binary-data", "/9j/" + jumble(72) + "\n" + jumble(76) + "\n" + jumble(7) + "="),
]

# In each text, § stands for the secret.
PASSWORD_SETTINGS = [
    "DB_PASSWORD=§",
    "export DB_PASS=§\nexport PORT=80",
    "PGPASSWORD=§ psql -h db",
    "SECRET_KEY_BASE=§",
    "DB_PASSWORD_PROD=§",
    "db:\n  password: §\n  port: 5432",
    "password: § # rotate",
    "password: |\n  §\n",
    "- name: DB_PASSWORD\n  value: §\n",
    "[db]\npassword = §\n",
    "spring.datasource.password=§",
    "A=1\\nDB_PASSWORD=§\\nB=2",
    "login --password § --verbose",
    "login --token=§ now",
    "curl -s \\\n  -u ana:§ https://example.com",
    "mysql -u root -p§ shop",
    "sshpass -p '§' ssh host",
    "https://example.com/?user=ana&password=§&page=2",
    "Server=db;User Id=sa;Password=§;Encrypt=true",
    "<password>§</password>",
    "CREATE USER ana WITH PASSWORD '§';",
    "postgres://ana:§@db.example.com:5432/shop?owner=a@b",
    "redis://:§@cache",
]
QUOTED_SETTINGS = [
    'password = "§"',
    "PASSWORD='§'",
    '{"clientSecret":"§","id":1}',
    r'{"body": "{\"password\": \"§\", \"id\": 1}"}',
    'api_key: str | None = "§"',
    'const DB_PASSWORD: &str = "§";',
    'dbPassword := "§"',
    "'api-key' => '§',",
    'os.environ["API_KEY"] = "§"',
    'connect(password="§", port=1)',
    'login --password "§"',
]
GENERATED_SETTINGS = [
    "token: §",
    'token = "§"',
    "MAPS_KEY=§",
    "GITHUB_TOKEN_CI=§",
    "aws_secret_access_key = §",
    'setenv("API_KEY", "§")',
    "login --token § now",
    "//registry.npmjs.org/:_authToken=§",
    "curl -H 'x-api-key: §' host",
    "Authorization: Bearer §",
    "Authorization: §",
    '{"Authorization": "Basic §"}',
    "authorization: token §",
    "send Bearer § with it",
    "https://§@github.com/o/r.git",
    "AccountName=a;AccountKey=§;EndpointSuffix=core.windows.net",
    "https://a.blob.core.windows.net/c?sv=2024&sig=§&sp=r",
    "https://hooks.slack.com/services/§",
    "https://discord.com/api/webhooks/123456789012345678/§",
    '<img src="data:image/avif;base64,§">',
]
INNOCENT = [
    f"commit {hexadecimal(40)}",
    f"image@sha256:{hexadecimal(64)}",
    f"docker://alpine:3.18@sha256:{hexadecimal(64)}",
    f'cache_key = "{hexadecimal(64)}"',
    f"key: {UUID}",
    f"secret_id: {UUID}",
    f"public_key: {jumble(44)}",
    "token = get_token()",
    "password: str",
    "password: Optional[str] = None",
    "password: string;",
    "self.password = password",
    "password = args.password",
    "connect(password=value, token=token2)",
    "if password == expected:",
    'input("Password: ") + name + "!"',
    "max_tokens=4096",
    "MAX_TOKENS=4096",
    "token_count: 12",
    'tokenizer = "bert-base-uncased"',
    'pad_token = "<pad>"',
    'api_key=os.environ["X"]',
    "API_KEY=process.env.API_KEY",
    "PASSWORD=${SECRET}",
    "PASSWORD=$SECRET",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    'password = "<password>"',
    'password = "********"',
    'password = ""',
    "API_KEY=your-api-key-here",
    "ANTHROPIC_API_KEY=sk-ant-...",
    'api_key = "OPENAI_API_KEY"',
    '"password": "Enter your password"',
    "PASSWORD_FILE=/run/secrets/db",
    "arn:aws:secretsmanager:eu-west-1:1:secret:shop-db-a1B2c3",
    "password = hashed_input",
    "password: SecretStr",
    "Set-Cookie: lang=en; Max-Age=31536000",
    "PWD=/home/ana/project",
    "task-" + jumble(24),
    "disk-usage-monitoring-service-2",
    "http://host:8080/a@b",
    "http://[::1]:8080/a@b",
    "git@github.com:o/r",
    "ssh://git@github.com/o/r",
    "postgres://ana:${PASSWORD}@db",
    "docker run -u 1000:1000 -p 80:80 mysql",
    "Authorization: Bearer $TOKEN",
    "Authorization: Bearer tokens expire",
    "the token: it expires",
    "Password: something only you know",
    "the password is required",
    "use the --password option",
    "--- PASS: TestLogin2 (0.00s)",
    f'if line == "{armour("BEGIN")}":\n    read()\nelif line == "{armour("END")}":',
    "\n".join([armour("BEGIN", "PUBLIC KEY"), *KEY_LINES, armour("END", "PUBLIC KEY")]),
]


def assert_only_secret_is_removed(template, secret):
    redacted = redact(template.replace("§", secret))
    kind = redacted.partition("[REDACTED:")[2].partition("]")[0]
    assert redacted == template.replace("§", f"[REDACTED:{kind}]")


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_token_is_replaced_by_its_kind(kind, token):
    assert redact(f"use {token}, then") == f"use [REDACTED:{kind}], then"


@pytest.mark.parametrize("before", ["", "a\\n", "\x1b[1;32m", "密钥是", "🔑\0", "q%3D", "TOKEN="])
def test_token_is_found_straight_after_other_text(before):
    assert redact(before + GITHUB_TOKEN) == before + "[REDACTED:github-token]"


@pytest.mark.parametrize("password", ["hunter2", "correcthorsebattery", "p@ss!w0rd#1", jumble(30)])
@pytest.mark.parametrize("template", PASSWORD_SETTINGS)
def test_password_is_removed_and_its_context_kept(template, password):
    assert_only_secret_is_removed(template, password)


@pytest.mark.parametrize("password", ["hunter2", "correct horse battery", "pässwörd; (1)"])
@pytest.mark.parametrize("template", QUOTED_SETTINGS)
def test_quoted_secret_is_removed_up_to_its_closing_quote(template, password):
    assert_only_secret_is_removed(template, password)


@pytest.mark.parametrize("secret", [jumble(40), hexadecimal(32), jumble(5000)], ids=len)
@pytest.mark.parametrize("template", GENERATED_SETTINGS)
def test_generated_secret_is_removed_and_its_context_kept(template, secret):
    assert_only_secret_is_removed(template, secret)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ('password = "§" # x', r"a\"b\\"),
        ('password = "§\nnext line', "never closed"),
        ("mysql://ana:§@db/shop", "a/b?c"),
        ("POSTGRES_PASSWORD: §", "mysecretpassword"),
        ("auth: {user: 'ana', pass: '§'}", "hunter2"),
        ("password: § retries = 3", "hunter2"),
        ("PUBLIC_DB_PASSWORD=§", "hunter2"),
        ("password: §", "vKf(Q7x!u2Wp"),
        ("The API key is §", hexadecimal(32)),
        ("my password is §.", "hunter2"),
        ("设置password=§，然后", "hunter2"),
        ("Cookie: §\nAccept: */*", f"theme=dark; sid={hexadecimal(32)}"),
        ("https://example.com/?key=§", jumble(32)),
    ],
)
def test_awkward_secret_is_removed_whole(template, secret):
    assert_only_secret_is_removed(template, secret)


def test_aws_secret_key_is_known_by_the_id_before_it():
    assert redact(f"{AWS_KEY_ID},{jumble(40)}") == (
        "[REDACTED:aws-access-key],[REDACTED:aws-secret-key]"
    )


@pytest.mark.parametrize("text", INNOCENT)
def test_innocent_text_is_returned_as_the_same_object(text):
    assert redact(text) is text


@pytest.mark.parametrize("lines", [KEY, KEY[:-1], KEY[:-2]], ids=["whole", "no end", "cut"])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\\n", "\\\\n", "\n     7\t", "\n    12→"])
def test_private_key_is_removed_however_it_is_printed(lines, gap):
    assert_only_secret_is_removed("before\n§\nand what follows", gap.join(lines))


@pytest.mark.parametrize("lines", [KEY, KEY[:-2]], ids=["whole", "cut"])
@pytest.mark.parametrize("gap", [" ", '\\n" +\n  "', "\n+", "\n-", "\nkeys/id.pem-3-"])
def test_private_key_is_removed_from_code_diffs_and_search_results(lines, gap):
    assert redact(gap.join(lines)) == "[REDACTED:private-key]"


@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_private_key_is_removed_with_its_headers(label):
    key = "\n".join([armour("BEGIN", label), "Version: 2", "", *KEY_LINES])
    assert redact(key) == "[REDACTED:private-key]"


def test_json_holding_a_private_key_stays_json():
    redacted = redact(json.dumps({"private_key": "\n".join(KEY) + "\n", "id": 1}))
    assert json.loads(redacted) == {"private_key": "[REDACTED:private-key]", "id": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <private>b\nc</private> d", "a [REDACTED:private] d"),
        ("a <PRIVATE>b</Private> c", "a [REDACTED:private] c"),
        ("<private>a<private>b</private>c</private>d", "[REDACTED:private]d"),
        ("<private>a</private>b<private>c\nd", "[REDACTED:private]b[REDACTED:private]"),
        ("x PASSWORD=abc1<private> b </private> c", "x PASSWORD=[REDACTED:secret] c"),
        ("a </private> b", "a </private> b"),
    ],
)
def test_private_span_runs_to_its_own_closing_tag_or_the_end(text, expected):
    assert redact(text) == expected


def test_secret_never_spans_two_texts():
    texts = ["<private>a", "PASSWORD=", "hunter2", GITHUB_TOKEN[:9], GITHUB_TOKEN[9:]]
    assert redactor.redact_together(texts) == ["[REDACTED:private]", *texts[1:]]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"ACME-\d+", "é ACME-12 b", "é [REDACTED:custom] b"),
        (r"pin (?P<secret>\S+)", "pin 1234 b", "pin [REDACTED:custom] b"),
        (r"pin (?P<secret>\d+)|ACME", "ACME b", "[REDACTED:custom] b"),
        (r"z*", "ab", "ab"),
        (r"[A-Z]{8}|token", GITHUB_TOKEN, "[REDACTED:github-token]"),
        (r"\b\d", "1" * 100, "[REDACTED:text]"),
    ],
    ids=["match", "group", "unused group", "empty", "inside a marker", "never settles"],
)
def test_user_pattern_is_applied(pattern, text, expected):
    assert Redactor([pattern]).redact(text) == expected


@pytest.mark.parametrize(
    "unit", ["password=", 'password="', "key=a(", "sk-", "-eyJ", "://a:", "curl ", armour("BEGIN")]
)
def test_repetitive_input_does_not_hide_what_follows(unit):
    assert redact(unit * 10_000 + "\n" + GITHUB_TOKEN).endswith("[REDACTED:github-token]")


FRAGMENTS = [
    *("password", "API_KEY", "--token", "Bearer ", "Cookie: a", "://", "curl -u ", "hunter2"),
    *("<private>", "</private>", "[REDACTED:secret]", "[REDACTED:", GITHUB_TOKEN, AWS_KEY_ID),
    *KEY,
    *"=:@\"'\\ \n\0]é密",
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)
patterns = st.lists(st.sampled_from([r"\d+", r"\b\w", r"\S{9}", r"=(?P<secret>.)", "^."]))


@given(texts, patterns)
def test_redacting_twice_is_the_same_as_once(text, patterns):
    redactor = Redactor(patterns)
    once = redactor.redact(text)
    assert redactor.redact(once) is once


@given(st.lists(texts))
def test_rules_do_to_many_texts_what_they_do_to_each_alone(texts):
    together, alone = list(map(Passage, texts)), list(map(Passage, texts))
    redactor.apply_rules(together)
    for passage in alone:
        redactor.apply_rules([passage])
    assert together == alone
