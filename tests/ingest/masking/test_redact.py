import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import MASK, Redactor
from hub.parsing.decode import as_text
from hub.wire.base import InvalidInputError
from hub.wire.frames import Limits
from tests.ingest.masking.credentials import HOSTILE_UNITS, KEY_FORMATS, made_up
from tests.support import DATA

cleaner = Cleaner(Limits(), Redactor())
# Keys are put together here, so that no scanner takes this file for a leak.
FILLER = "Ab1" * 12
PEM = "-----BEGIN " + "RSA PRIVATE KEY-----\nMIIE\n"

SECRET_KEYS = """api_key apiKey API-KEY x-api-key OPENAI_API_KEY user_api_key api.key apiKeys
    password Password2 db_passwd DB_PASS dbPwd passphrase password_confirmation client_secret
    secretAccessKey SECRET_KEY_BASE private_key encryptionKey token accessToken refresh_token
    admin_token adminToken ADMINTOKEN developer_token X-Auth-Token jwt auth Authorization
    proxy-authorization Cookie set-cookie credentials Ocp-Apim-Subscription-Key""".split()  # noqa: SIM905
ORDINARY_KEYS = """max_tokens maxTokens max_token input_tokens token_count tokens tokenizer
    nextPageToken next_page_token page_token eos_token costPerToken continuationToken key
    primary_key keyword author authority secretary password_policy bypass pass PWD value
    """.split()  # noqa: SIM905

# Each `{}` is the secret.
IN_TEXT = [
    ("curl -H 'Authorization: Bearer {}' localhost", "example-value"),
    ("authorization: basic {}", "dXNlcjpwYXNz"),
    ("Authorization: ApiKey {}", FILLER),
    (r"{{\"Authorization\": \"Bearer {}\"}}", "abcdefgh"),
    ("sent bearer {} upstream", FILLER),
    ("postgres://app:{}@db/main", "p@ss:word"),
    ("redis://:{}@cache", "hunter2"),
    ("https://x-access-token:{}@git.example/repo", FILLER * 10),
    ("GET /v1?api_key={}&page=2", "abcdefgh"),
    ("export DB_PASSWORD={} && run", "hunter"),
    ("export DB_PASSWORD='{}' && run", "my pass phrase"),
    ('{{"client_secret": "{}", "n": 1}}', "two words"),
    ("aws_secret_access_key = {}", f"wJ/{FILLER}"),
    ("password: {}\nuser: app", "hunter2"),
    ("password: {}", "Sw!ordfish9"),
    ("password: {}", "open.sesame7"),
    ("password = {}", "p@ssw0rd"),
    *(
        ("mysql --password {} main", secret)
        for secret in (
            "hunter2",
            "p@ssw0rd123",
            "S3c!ret&99",
            "correct-horse",
            "swordfish",
            "$3cret",
        )
    ),
    ("login --db-admin-password '{}' now", "my pass phrase"),
    ("--token {}", "abc123def456"),
    ("login --password {}", "OPEN_SESAME"),
    ("secret = {}", "Ab" * 60 + "1"),
    ("run \\\n--api-key {}\n--verbose", "abcdefgh"),
    ("Cookie: {}\nAccept: */*", "session=abc; theme=dark"),
    ("key {} leaked", f"sk-ant-{FILLER}"),
    *(
        ("use {}.", prefix + FILLER)
        for prefix in ("sk_live_", "ghp_", "github_pat_", "glpat-", "hf_", "xoxb-", "whsec_")
    ),
    ("id {},", "AKIA" + "A1" * 8),
    ("({})", "AIza" + FILLER[:35]),
    ("got {} back", f"eyJ{FILLER}.{FILLER}.{FILLER}"),
    ("a\n{}\nb", f"{PEM}-----END RSA PRIVATE KEY-----"),
    ("cut short: {}", PEM),
    ("1\t{}", PEM.replace("\nMIIE", f"\n2\tMIIE{FILLER}")),
    ('{{"private_key": "{}\\n"}}', PEM.replace("\n", "\\n") + "-----END RSA PRIVATE KEY-----"),
    ("POSTGRES_PASSWORD={}\nPGDATA=/data", "my_secret_password"),
    ("spring.datasource.password={}", "correct.horse"),
    ("  password: {}\n  user: app", "correct_horse"),
    ("  password: {}  # rotate it", "correct-horse"),
    ("user=bob password={} host=db", "swordfish"),
    ("Server=db;Uid=app;Pwd={};", "swordfish"),
    ("AccountName=ferry;AccountKey={};", f"{FILLER}+/=="),
    ("User(name=bob, password={}, id=1)", "hunter2"),
    ("Ferry(api_key={}, timeout=5)", FILLER),
    ('Ferry(api_key="{}")', "swordfish"),
    ('token := "{}"', FILLER),
    ("'password' => '{}',", "swordfish"),
    ('os.environ["FERRY_TOKEN"] = "{}"', "example-value"),
    ('const token = "{}";', "example-value"),
    *(('{{"password": "{}", "n": 1}}', s) for s in ("open'sesame", r"a\"b\\c9", r"hunter2\\")),
    ("{{'password': '{}', 'n': 1}}", r"""op"en\'sesame"""),
    (r"{{\"password\": \"{}\", \"n\": 1}}", r"op'en\\\"ses\\\\ame"),
    ('login --password "{}" now', "open'sesame"),
    ("mysql -p'{}' shop", r'open"ses\ame'),
    ("SECRET_KEY={}", "django-insecure-a(b7$c"),
    *(("DB_PASSWORD={}", made) for made in ("*omwKEGHf<<Lw[@$", "aaIVoGJo(xbb0XZ>", "$QX{u2Ak8]5")),
    ('{{"token": "{}"}}', "dgMYnsPqAvgm"),
    ("/v1?token={}&page=2", f"-4{FILLER}"),
    ("İ灯塔 password={}", "hunter2"),
    ("PASSWORD={}", "$2b$12$" + FILLER),
    *((f"curl {flag}me:{{}} localhost", "hunter2") for flag in ("-u ", "-u", "-su ", "--user=")),
    ("curl -X POST \\\n  --user 'me:{}' localhost", "my pass phrase"),
    ("mysqldump -u root -p{} shop", "hunter2"),
    ("mysql -p'{}' shop", "two words"),
    ("sshpass -p {} ssh -p 22 db", "hunter2"),
    ("docker login -u me -p {}", "hunter2"),
    ("redis-cli -a {} ping", "hunter2"),
    ('run(["login", "--password", "{}"])', "hunter2"),
    ("['curl', '-u', 'me:{}']", "hunter2"),
    (r"Set-Cookie: {0}\r\nSet-Cookie: {0}", "theme=dark"),
    ("Cookie: {}; git push", "theme=dark"),
    ("{}\ngit push --force", PEM + FILLER * 2),
]
PROSE = [
    "docker run -u 1000:1000 -p 80:80 app && mkdir -pv out",
    "mysql -p shop; cp -pr a b",
    "curl -u me:$PASSWORD localhost",
    "The bearer instruments were sold.",
    "Authorization: pending review",
    "A token: a word, or part of one.",
    "Reset your password: click the link.",
    "max_tokens=2000 next_token=abcdef page_token=abcdef",
    "if token == other: token = read_next(stream)",
    'print("password: " + shown + "!")',
    "Pass --token TOKEN, or --password when asked.",
    "Use the --password option, --token <your token>, or --secret --verbose.",
    'login --token $HUB_TOKEN --password "${PASS}" --secret $(pass show)',
    "Client(token: self.next_token) takes a password: really!",
    "https://example.com:8080/a@b and mailto:someone@example.com",
    "task-management-for-large-teams in ASIA",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
]

CODE = r"""
client = Ferry(token=token, api_key=key, password=pw_from_vault)
client = Ferry(api_key=None, secret=self._secret, token=tokens[0], password=read("pw"))
Ferry(api_key=FERRY_KEY) or Ferry(api_key=key2, token=await_token or fallback)
self.token=token
API_KEY=os.getenv("FERRY_KEY")
secret = base64.b64decode(blob)
token = sha256(data).hexdigest()
def sign(private_key: Ed25519PrivateKey, token: OAuth2Token, secret: bytes32_t) -> None: ...
    token: _Token | None = None
    api_key: pydantic.SecretStr
    token: access_token_t
ACCESS_TOKEN = "access_token"
lc_secrets = {"api_key": "FERRY_API_KEY"}
Ferry(api_key="YOUR_API_KEY", token="<your token>", password="...", secret="your-secret-here")
headers = {"Authorization": f"Bearer {token}", "Cookie: id={session}"}
url = f"postgres://{user}:{password}@{host}/db?token={token}"
url = "redis://%s:%s@cache?password=%(password)s" % parts
query = "password='" + password + "' AND 1"
log.info("token=" + token + " password=%s", password)
HEADER = b"-----BEGIN OPENSSH PRIVATE KEY-----" if new else b"-----BEGIN RSA PRIVATE KEY-----"
if token == "number": token = "identifier"
HELP = {"password": "The password of the database user."}
const options = { token: access_token, apiKey: process.env.FERRY_KEY, secret: config?.secret };
const kind = isWord ? "token" : "punctuation";
fetch(`/v1?token=${token}`, { headers: { authorization: `Bearer ${key}` } });
function f(e){this.token=e.token;this.secret=t.getSecret(),e.password=null}
throw Error("bad token: "+e);this._token=a.Cancelled}dispose(){e.Token=e.Kind=void 0}
use({ token: a.b.c.token, apiKey: myDbApiKey, password: my_db_pw_a }, `${a.b.c.d}`)
<Login password={password} token={props.token} />
interface Options { token: string; apiKey: Uint8Array; password: SecretString | null }
token := os.Getenv("FERRY"); cfg := Config{Token: token2, Password: cfg.DB.Password, Secret: &s}
var token = uint32(0); const REL_TOKEN = 0x000C
Token string `json:"token,omitempty" env:"FERRY_TOKEN"`
let token: Option<auth::Token> = None; use secret::key_ring;
TOKEN=$(cat /run/token) PASSWORD="${DB_PASSWORD:-}" SECRET=$1 API_KEY=`pass show`
curl -H "Authorization: Bearer $FERRY_TOKEN" -H "Authorization: Bearer YOUR_API_KEY"
set PASSWORD=%DB_PASSWORD% & $token = $env:FERRY
password: "{{ vault_db_password }}"
password: !secret db_password
id-token: write
password = var.db_password
WWW-Authenticate: Bearer realm="ferry"
model="pplx-embed-context-v1-4b", kind="sk-ecdsa-sha2-nistp256-cert-v01@openssh.com"
from huggingface_hub import hf_hub_download_with_progress, npm_config_registry_address
""".strip().split("\n")


@pytest.mark.parametrize("key", SECRET_KEYS)
def test_a_value_under_a_secret_s_name_is_masked_at_any_depth(key):
    assert cleaner.value({"a": [{key: "plain"}]}) == {"a": [{key: MASK}]}


@pytest.mark.parametrize("key", ORDINARY_KEYS)
def test_ordinary_fields_stay(key):
    assert cleaner.value({key: "plain"}) == {key: "plain"}


def test_counts_flags_and_empty_values_stay_under_any_name():
    harmless = {"token": 12, "secret": True, "password": "", "api_key": None}
    assert cleaner.value(dict(harmless)) == harmless
    assert cleaner.value({"password": 1234, "auth": {"user": "a"}}) == {
        "password": MASK,
        "auth": MASK,
    }


def test_credentials_that_are_an_object_s_keys_are_masked_and_stay_apart():
    quotas = {f"sk-{FILLER}": 1, f"ghp_{FILLER}": 2, "requests_in_the_last_hour": 3}
    assert cleaner.value(quotas) == {
        f"{MASK} #1": 1,
        f"{MASK} #2": 2,
        "requests_in_the_last_hour": 3,
    }


def test_a_name_and_value_pair_is_masked_by_its_name():
    pairs = [{"name": "API_KEY", "value": "plain"}, {"name": "REGION", "value": "north"}]
    assert [pair["value"] for pair in cleaner.value(pairs)] == [MASK, "north"]


@pytest.mark.parametrize(
    "line",
    [
        ["login", "--password", "S", "--verbose"],
        ["login", "--api-key=S", "--token", "--max-tokens", "200"],
        ["curl", "-u", "me:S", "localhost"],
        ["sudo", "mysql", "-pS", "shop"],
        ["sshpass", "-p", "S", "ssh"],
        {"command": "redis-cli", "args": ["-a", "S"]},
        ["docker", "run", "-u", "1000:1000", "-p", "80:80", 1],
    ],
)
def test_a_password_in_a_command_line_that_is_a_list_is_masked(line):
    given = json.loads(json.dumps(line).replace("S", "hunter2"))
    assert cleaner.value(given) == json.loads(json.dumps(line).replace("S", MASK))


@pytest.mark.parametrize(("pattern", "masks"), [(r"(a+)+b", 0), (r"a*b|aa", 25_000)])
def test_own_patterns_do_not_backtrack(pattern, masks):
    # With backtracking, the first would never end.
    assert Redactor([pattern]).text("a" * 50_000).count(MASK) == masks


@pytest.mark.parametrize(("text", "secret"), IN_TEXT)
def test_a_secret_inside_text_is_masked_once_and_its_surroundings_stay(text, secret):
    assert cleaner.text(text.format(secret)) == text.format(MASK)
    assert cleaner.text(text.format(MASK)) == text.format(MASK)


@pytest.mark.parametrize("text", PROSE + CODE)
def test_prose_and_code_stay(text):
    assert cleaner.text(text) == text


@pytest.mark.parametrize("template", KEY_FORMATS)
def test_a_vendor_s_key_is_masked_with_no_name_beside_it(template):
    chance = random.Random(template)
    for around in ("{}", "Invalid: {}.", r'"was\n{}\n"', "q=x%20{}&n=1", "(灯 {})"):
        key, secret = made_up(template, chance)
        masked = cleaner.text(around.format(key))
        assert secret[:8] not in masked
        assert secret[-8:] not in masked
        assert all(part in masked for part in around.split("{}"))


def test_the_samples_are_kept_or_masked_as_their_names_say():
    lines = (DATA / "inputs" / "masks.jsonl").read_text().splitlines()
    ends = [event["payload"] for event in map(json.loads, lines) if event["type"] == "tool_end"]
    assert len(ends) == 15
    for end in ends:
        masked = cleaner.text(end["result"])
        if end["toolCallId"].startswith("keep_"):
            assert masked == end["result"]
        else:
            assert (masked.count(MASK), "Zq7" in masked) == (1, False)


@pytest.mark.parametrize(
    ("pattern", "masked"),
    [
        (r"(acct|card)-\d+", f"pay {MASK} now"),
        (r"acct-(?P<secret>\d+)", f"pay acct-{MASK} now"),
        (r"\b", "pay acct-42 now"),
    ],
)
def test_own_patterns_mask_their_match_or_their_secret_group(pattern, masked):
    assert Redactor([pattern]).text("pay acct-42 now") == masked


@pytest.mark.parametrize("pattern", [r"(?<=PIN )\d+", r"(a)\1", r"\d{,8}x", "a++", r"a\Z"])
def test_a_pattern_that_needs_python_s_engine_is_refused(pattern):
    with pytest.raises(InvalidInputError, match="RE2's syntax"):
        Redactor([pattern])


def test_turned_off_it_masks_nothing():
    value = {"password": "plain", "text": f"Bearer {FILLER} acct-42"}
    assert Cleaner(Limits(), Redactor(["acct"], enabled=False)).value(dict(value)) == value


def test_a_secret_that_straddles_a_cut_is_masked():
    small = Cleaner(Limits(value_bytes=256), Redactor())
    for padding in range(170, 215):
        assert "hun" not in small.text("x" * padding + " redis://:hunter2hunter2@db " + "y" * 999)


def test_a_masked_key_does_not_swallow_the_cut_mark():
    text = PEM + "A" * 300_000
    assert cleaner.text(text) == f"{MASK}… [cut: {len(text)} bytes in all]"


@pytest.mark.parametrize("unit", HOSTILE_UNITS)
def test_hostile_text_takes_linear_time(unit):
    # Quadratic work on this much would outlast the suite's time-out.
    hints = "private key authorization bearer :// cookie: token -- sk- hf_ akia eyj "
    text = hints + unit * (250_000 // len(unit)) + "a" * 250_000
    assert Redactor().text(text).startswith("private key authorization")
    assert not Redactor().hides(text, "plain")


@given(st.lists(st.sampled_from([t.format(s) for t, s in IN_TEXT]), max_size=40), st.booleans())
def test_masked_values_keep_within_the_limit(texts, nested):
    small = Cleaner(Limits(value_bytes=256), Redactor(["[a-e]"]))
    value = small.value({"texts": texts} if nested else " ".join(texts))
    assert len(as_text(value).encode()) <= 256
