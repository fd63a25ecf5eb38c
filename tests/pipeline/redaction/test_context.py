"""Secrets that only their surroundings give away, and code that looks like them."""

import base64
import json
import random
import shlex
import string
from urllib.parse import quote

import pytest
import yaml

from pipeline.redaction import Redactor

redact = Redactor().redact

MIXED = "Gl4cier-m77Zu"
WORDS = "marmaladebicycle"
GENERATED = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=44))
HEXADECIMAL = "".join(random.Random(2).choices("0123456789abcdef", k=40))

# In each text, § stands for the secret.
ANY_PASSWORD = [
    "     7\tMAIL_PASS=§\n     8\tMAIL_PORT=25",
    "+DB_PASSWORD=§\n-DB_USER=ana",
    "./.env:3:DB_PASSWORD=§",
    "DB_PASSWORD=§ # the old one",
    "DB_PASSWORD=§ npm run migrate",
    'docker run -e "DB_PASSWORD=§" -e A=1 shop',
    "docker run -e DB_PASSWORD=§ shop",
    "environment:\n  - BROKER_DEFAULT_PASS=§\n  - A=1",
    "BROKER_DEFAULT_PASS: §",
    "DB_PASSWORD: ${DB_PASSWORD:-§}",
    "ENV DB_PASSWORD §",
    '#define WIFI_PASSWORD "§"',
    "[mail]\nuser = ana\npassword = §\n",
    "host=db password=§ sslmode=require",
    "jdbc:postgresql://db/shop?password=§&ssl=true",
    "Host=db;Pwd=§;Initial Catalog=shop",
    "**Password:** §",
    "- **Password**: `§`",
    "$password = '§';",
    'String password = "§";',
    'Password: "§",',
    'var password string = "§"',
    "define('DB_PASSWORD', '§');",
    'os.getenv("DB_PASSWORD", "§")',
    'os.environ.get("DB_PASSWORD") or "§"',
    "process.env.DB_PASSWORD ?? '§'",
    'source.setPassword("§");',
    'builder.password("§").build()',
    '{"name": "DB_PASSWORD", "type": "plain", "value": "§"}',
    '{"value": "§", "key": "DB_PASSWORD"}',
    '{"Name": "/shop/db/password", "Value": "§"}',
    '"admin_password": {\n  "sensitive": true,\n  "value": "§"\n}',
    'variable "admin_password" {\n  type = string\n  default = "§"\n}',
    "AdminPassword:\n  Type: String\n  Default: §\n",
    '<entry key="mail.password" value="§"/>',
    "<key>Password</key>\n<string>§</string>",
    "<name>db.password</name>\n<value>§</value>",
    '<wsse:Password Type="text">§</wsse:Password>',
    "ParameterKey=AdminPassword,ParameterValue=§ ParameterKey=Size,ParameterValue=2",
    "kind: Secret\nstringData:\n  anything: §\ntype: Opaque",
    "data:\n  anything: §\nkind: Secret\nmetadata:\n  name: shop\n",
    '{"data":{"anything":"§"},"kind":"Secret"}',
    '{\n  "data": {\n    "anything": "§"\n  },\n  "kind": "Secret"\n}',
    "user,password,role\nana,§,admin\n",
    "| User | Password |\n|---|---|\n| ana | § |\n",
    " id | password | role\n----+----------+-----\n  1 | § | admin\n",
    '["login", "--password", "§"]',
    "java -Ddb.password=§ -jar shop.jar",
    "helm install shop --set auth.password=§ ./chart",
    "requirepass §\nport 6379",
    "keytool -keypass § -alias shop",
    "mariadb-dump -u root -p§ shop",
    "mongodump -u ana -p § --out dump",
    "ldapsearch -D cn=admin -w § -b dc=shop",
    "openssl pkcs12 -passin pass:§ -in a.p12",
    "htpasswd -b .htpasswd ana §",
    "kubectl create secret generic db --from-literal=anything=§",
    "aws ssm put-parameter --name /shop/password --value § --type SecureString",
    "echo '§' | sudo -S make install",
    "echo ana:§ | chpasswd",
    "printf '%s' § | podman login --password-stdin",
    "ALTER ROLE ana PASSWORD '§';",
    "create user ana identified by '§';",
    "CREATE LOGIN ana WITH PASSWORD = '§';",
    "machine example.com login ana password §",
    "db:5432:*:ana:§",
    "ana:§@tcp(db:3306)/shop",
    "insert into users (id, password, role) values (next('a'), '§', 'admin');",
    'ConvertTo-SecureString "§" -AsPlainText',
    'char password[] = "§";',
    "<password>\n  §\n</password>",
    "curl -d 'password=§&user=ana' host",
    "The password is `§`, I think.",
    "my password is §",
]
MIXED_PASSWORD = [
    "The password for the test account is §.",
    "I changed the root password to § yesterday.",
    "Log in as ana with password § and look.",
    "Use § as the password.",
    "The password on staging: §",
    "Your new password:\n\n    §\n",
    "The passphrase is:\n```text\n§\n```",
    "user: ana, pw: §",
    "Log in with ana / §.",
    "password (staging): §",
    'let password = String::from("§");',
    "page.getByLabel('Password').fill('§')",
    "rootpw §",
    "DB_PASSWORD=§ is what I have, so why does it fail?",
    "| password | § |",
    "Key        Value\npassword   §",
    "NAME   PASSWORD        ROLE\nana    §   admin",
    'requests.get(url, auth=("ana", "§"))',
    'smtp.login(user, "§")',
    "\x1b[32mpassword\x1b[0m: \x1b[33m§\x1b[0m",
    'password: SecretStr = SecretStr("§")',
    '{"password": ["§"]}',
    "password = <<EOF\n§\nEOF",
    "next=login%3Fpassword%3D§%26user%3Dana",
    'jwt.sign({ id: 1, role: "a" }, "§")',
    "jdbc:oracle:thin:ana/§@db:1521:shop",
    "http -a ana:§ example.com",
    "https --auth 'ana:§' example.com",
    "{user: ana, password: §, port: 1}",
]
GENERATED_SECRET = [
    "BUILD_PAT=§",
    "Secret Access Key [None]: §",
    "Here is my token: §",
    "the deploy token for staging is §",
    "my api key is §, can you add it?",
    '{"name": "WEBHOOK_TOKEN", "value": "§"}',
    "token    §\nttl      1h",
    "echo § | gh auth login --with-token",
    "define('NONCE_SALT', '§');",
]
CODE_AND_PROSE = [
    'password: "Password must be at least 8 characters",',
    '{"password": ["This field is required."]}',
    "function sign(data: Uint8Array, secretKey: Uint8Array): Promise<void> {",
    "  privateKey: Uint8Array",
    "  secret: Buffer | string;",
    "  password?: string",
    "const accessToken = response.body?.['access'];",
    "const apiKey = await loadKey(path);",
    "const { password: hashedPassword, ...rest } = user;",
    "  password: z.string().min(8),",
    "  password: req.body.password,",
    "  accessToken: token2,",
    'type={hidden ? "password" : "text"}',
    '<input type="password" value={draft} onChange={update} />',
    "fn open(secret_key: &[u8; 64]) -> Result<()> {",
    "    pub password: Option<String>,",
    "    api_key: &'static str,",
    'let secret = std::env::var("SECRET")?;',
    "let password = password.trim().to_owned();",
    "\tPassword: cfg.Password,",
    "\tPassword: adminPassword,",
    '\tPassword string `json:"password"`',
    "\tsecret := make([]byte, 32)",
    "\tprivateKey, err := rsa.GenerateKey(rand.Reader, 2048)",
    "\tPrivateKey ed25519.PrivateKey",
    "private final char[] password = new char[16];",
    "String secret = vault.read(path);",
    'props.put("password", password);',
    "password = credentials[1]",
    "secret = pair[:32]",
    "private_key: x448.X448PrivateKey",
    "def login(user, password=None, token=None):",
    'password = getpass("Password: ")',
    'print("password: " + password)',
    'log.info(f"token={token!r}")',
    'FIELDS = ["DB_PASSWORD", "DB_USER"]',
    'PASSWORD_HEADER = "X-Password"',
    "    password: The password of the account.",
    "    :param secret: shared between both sides",
    "    password : str, optional",
    "--- PASS: TestV2_Upload3 (0.12s)",
    "    --- PASS: TestLogin/wrong_password (0.00s)",
    "PASS: tests/unit2.sh",
    "PASS  src/auth2.test.ts",
    "tests/test_auth.py::test_password PASSED    [ 50%]",
    "  --password TEXT   Password to use",
    "  --password        prompts for one",
    "mysql -u root -p shop",
    "docker login --password-stdin < file",
    'echo "$TOKEN" | docker login --password-stdin',
    "The password is hashed with argon2id.",
    "The password must be 12 characters long.",
    "The secret is stored in `config/v2.yml`.",
    "The token is base64-encoded.",
    "If the password is wrong, it fails.",
    "| password | string | Yes |",
    "| Name | Secret |\n|---|---|\n| shop | required |",
    "kind: ConfigMap\ndata:\n  colour: turquoise",
    "secretKeyRef:\n  name: shop\n  key: password",
    "- name: DB_PASSWORD\n  valueFrom:\n    key: db\n- name: MODE\n  value: production",
    "password: ${{ secrets.DB_PASSWORD }}",
    'password: "{{ vault_db_password }}"',
    "password = var.db_password",
    "DB_PASSWORD=$(cat /run/secrets/db)",
    "DB_PASSWORD=\nDB_USER=anastasia",
    "secrets: inherit",
    "app.secret: Size=12 Mode=0600",
    "  privateKey: [REDACTED:secret], keyId: KeyId, algo: Algo) {",
    "password = [REDACTED:secret] if given else ask()",
    "id-token: write",
    "see http://localhost:3000/a and write to ana@example.com",
]


def assert_only_secret_is_removed(template, secret):
    redacted = redact(template.replace("§", secret))
    kind = redacted.partition("[REDACTED:")[2].partition("]")[0]
    assert redacted == template.replace("§", f"[REDACTED:{kind}]")


@pytest.mark.parametrize("password", [MIXED, WORDS])
@pytest.mark.parametrize("template", ANY_PASSWORD)
def test_any_password_is_removed_where_its_place_is_certain(template, password):
    assert_only_secret_is_removed(template, password)


@pytest.mark.parametrize("password", [MIXED, "otter42", "Winter2031!x"])
@pytest.mark.parametrize("template", MIXED_PASSWORD)
def test_password_that_is_no_word_is_removed_from_prose_and_tables(template, password):
    assert_only_secret_is_removed(template, password)


@pytest.mark.parametrize("secret", [GENERATED, HEXADECIMAL])
@pytest.mark.parametrize("template", GENERATED_SECRET)
def test_generated_secret_is_removed_under_a_weaker_name(template, secret):
    assert_only_secret_is_removed(template, secret)


@pytest.mark.parametrize(
    "password",
    ["OurBigSecret", "ASDFGHJKL", "red.otter.lamp", "lake(1999)z", "otter_lamp", "red otter lamp"],
)
def test_yaml_password_that_resembles_code_is_removed(password):
    assert_only_secret_is_removed("db:\n  password: §\n  port: 5432", password)


@pytest.mark.parametrize("text", CODE_AND_PROSE)
def test_code_and_prose_are_left_alone(text):
    assert redact(text) == text


def test_key_is_removed_without_its_first_line_or_when_encoded():
    body = f"{GENERATED}{GENERATED[:20]}\n{GENERATED[::-1]}{GENERATED[:20]}\nAbc=\n"
    begin, end = (f"-----{edge} EC PRIVATE KEY-----" for edge in ("BEGIN", "END"))
    assert redact(f"$ tail key\n{body}{end}\n$") == "$ tail key\n[REDACTED:private-key]\n$"
    assert_only_secret_is_removed("tls: §", base64.b64encode(f"{begin}\n{body}".encode()).decode())


def test_tail_that_earlier_rules_left_is_removed():
    assert redact("DB_PASSWORD=[REDACTED:secret]&Zu7=Kp31xq") == "DB_PASSWORD=[REDACTED:secret]"


VISIBLE = string.ascii_letters + string.digits + string.punctuation
FORMS = {
    "env": (VISIBLE + " ", lambda p: f"A=1\nDB_PASSWORD={p}\nB=2"),
    "quoted env": (VISIBLE + " ", lambda p: f"export DB_PASSWORD={shlex.quote(p)}\n"),
    "yaml": (VISIBLE + " ", lambda p: yaml.safe_dump({"db": {"password": p, "port": 1}})),
    "unquoted yaml": (VISIBLE + " ", lambda p: f"db:\n  password: {p}\n  port: 1"),
    "json": (VISIBLE + " ", lambda p: json.dumps({"password": p, "port": 1})),
    "json in json": (VISIBLE + " ", lambda p: json.dumps({"body": json.dumps({"password": p})})),
    "url": (VISIBLE + " ", lambda p: f"postgres://ana:{quote(p, safe='')}@db:5432/shop"),
    "unescaped url": (VISIBLE, lambda p: f"postgres://ana:{p}@db:5432/shop"),
    "flag": (VISIBLE + " ", lambda p: f"login --password {shlex.quote(p)} --verbose"),
    "unquoted flag": (VISIBLE, lambda p: f"login --password {p} --verbose"),
    "joined flag": (VISIBLE, lambda p: f"login --password={p} --verbose"),
}


@pytest.mark.parametrize("form", FORMS)
def test_random_password_leaves_no_six_characters_behind(form):
    alphabet, write = FORMS[form]
    chance = random.Random(form)
    leaks = []
    for _ in range(1000):
        password = "".join(chance.choices(alphabet, k=chance.randint(8, 40)))
        redacted = redact(write(password))
        if any(password[at : at + 6] in redacted for at in range(len(password) - 5)):
            leaks.append(redacted)
    assert leaks == []
