"""A credential is hidden wherever it turns up, and an ordinary setting nowhere."""

import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from codemode_tasks.redaction import Redactor, credentials_in, credentials_in_command, credentials_in_url
from codemode_tasks.tools.json_values import shortened

KEY = "open-sesame-4711"
RANDOM = "9f8a7b6c5d4e3f2a1b0c"


def hidden(text, found):
    return Redactor(credentials=found).clean(text)


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        *((name, KEY, KEY) for name in ("SHOP_TOKEN", "PGPASSWORD", "apiKey", "X-Api-Key", "API_KEY_PROD")),
        ("Authorization", f"Bearer {KEY}", KEY),
        ("X-Shop", f"Bearer {KEY}", KEY),
        ("Authorization", f"Basic {b64encode(f'me:{KEY}'.encode()).decode()}", KEY),
        ("Cookie", f"theme=dark; sid={RANDOM}", RANDOM),
        ("DATABASE_URL", f"postgres://me:{KEY}@db/shop", KEY),
        ("CONNECTION", f"Server=db;User Id=me;Password={KEY};", KEY),
        ("OPENAPI_MCP_HEADERS", json.dumps({"Authorization": f"Bearer {KEY}", "Version": "2022"}), KEY),
        ("WEBHOOK_URL", f"https://hooks.example.com/services/T01/B01/{RANDOM}", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}+x", f"/{RANDOM}+x"),
        ("AWS_ACCESS_KEY_ID", "AKIA" + "EXAMPLE2" * 2, "AKIA" + "EXAMPLE2" * 2),
        ("SHOP", RANDOM, RANDOM),
        ("GITHUB_TOKEN_ORG", RANDOM, RANDOM),
        ("DB_PASSWORD", "/k3.Zp9qLm2Vx8Tt", "/k3.Zp9qLm2Vx8Tt"),
        ("OPENAI_API_KEYS", f"first-key-0001, {KEY}", KEY),
        ("DSN", f"app:{KEY}@tcp(db)/shop", KEY),
        ("ACCOUNT", json.dumps({"private_key": f"-----\n{KEY}\n"}), f"-----\n{KEY}\n"),
    ],
)
def test_a_credential_is_found(name, value, key):
    assert hidden(f"It is {key}.", credentials_in({name: value})) == "It is [hidden]."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_REGION", "ap-southeast-2"),
        ("DATA", "/srv/exports/2026"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/google/account.json"),
        ("TOKEN_FILE", "secrets/token.txt"),
        ("AUTH_URL", "https://login.example.com/customer-management/authorize"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace-King"),
        ("JIRA_PROJECT_KEY", "PLATFORM-ENGINEERING"),
        ("NOTION_DATABASE_ID", RANDOM),
        ("KEYSPACE", "customer_orders"),
        ("BUCKET", "acme-invoices-2024"),
        ("SHEET_URL", f"https://docs.example.com/d/{RANDOM}/edit"),
        ("GDRIVE_ROOT", RANDOM),
        ("KEY_COLUMN", "customer_number"),
        ("S3_KEY", "exports/2024/orders.csv"),
        ("ROUTING_KEY", "orders.created"),
        ("TOKEN_EXPIRY", "2027-01-01T00:00:00Z"),
        ("PLAN", "Basic subscription"),
        ("Accept", "application/json"),
        ("X-Api-Version", "2024-02-15-preview"),
    ],
)
def test_a_setting_is_no_credential(name, value):
    assert credentials_in({name: value}) == []


@pytest.mark.parametrize(
    ("url", "found"),
    [
        (f"https://host/v1?api_key={KEY}&api-version=2024-02-15-preview", {KEY}),
        (f"https://host/inventory2024?api_key={KEY}==", {f"{KEY}=="}),
        (f"https://host/{RANDOM}/mcp", {RANDOM}),
        (f"https://{KEY}@host/", {KEY}),
        (f"https://host/accounts/{RANDOM}/customerManagement?format=json", set()),
        ("postgres://reporting_user@db/shop", set()),
    ],
)
def test_only_the_keys_of_a_url_are_credentials(url, found):
    assert set(credentials_in_url(url)) == found


def test_only_the_keys_of_a_command_are_credentials():
    words = [
        "server",
        "--root",
        "/srv/exports/2026",
        "--token",
        "a-1",
        "-e",
        "DB_PASSWORD=b-2",
        "--project=customer-orders",
    ]
    assert set(credentials_in_command([*words, "--header", "X-Api-Key: c-3", "-u", "me:d-4"])) == {
        "a-1",
        "b-2",
        "c-3",
        "d-4",
    }


def test_a_short_credential_is_sought_only_in_errors_and_addresses():
    redactor = Redactor(credentials=["postgres"])
    data = {"engine": "postgres", "docs": "https://example.com/docs/postgres/?q=postgres"}
    assert redactor.clean(data) == data
    assert redactor.clean(["postgres://postgres:postgres@db/postgres", "host=db password=postgres"]) == [
        "postgres://postgres:[hidden]@db/postgres",
        "host=db password=[hidden]",
    ]
    assert redactor.clean_error("postgres is wrong for postgresql") == "[hidden] is wrong for postgresql"


@pytest.mark.parametrize("secret", ['p@ss word/"and" more', "şifre-çok-gizli-ü"])
def test_a_secret_is_hidden_in_its_usual_spellings(secret):
    redactor = Redactor([secret])
    for spelled in (
        secret,
        quote(secret, safe=""),
        json.dumps(secret)[1:-1],
        b64encode(secret.encode()).decode(),
    ):
        assert redactor.may_change(json.dumps([spelled]).encode()) and redactor.clean(spelled) == "[hidden]"


@pytest.mark.parametrize("login", [f"{KEY}:", f"a:{KEY}", f"me:{KEY}", f"ada:{KEY}"])
def test_a_secret_is_hidden_within_a_basic_header(login):
    assert len(Redactor([KEY]).clean(b64encode(login.encode()).decode()).replace("[hidden]", "")) <= 8


def test_a_long_number_in_a_secret_field_is_hidden_elsewhere_too_and_a_small_one_is_not():
    row = {"card": 4111111111111111, "pin": 1234, "note": "Paid 1234 with 4111111111111111"}
    assert Redactor(fields=["card", "pin"]).clean(row)["note"] == "Paid 1234 with [hidden]"


def test_a_long_error_is_never_cut_within_a_key():
    for padding in range(1980, 2001):
        assert "open" not in Redactor([KEY]).hide(shortened(f"{' ' * padding}{KEY} and so on {'x' * 99}"))
