import json
import random
import string
import subprocess
import sys
import traceback
import uuid

import anthropic
import openai
import pytest

from hub.parsing.errors import read_error


def token(rng, size, letters=string.ascii_letters + string.digits):
    return "".join(rng.choices(letters, k=size))


# Each is filled in anew many times, and must keep its fingerprint.
SAME = [
    "OverloadedError: Error code: 529 - {{'type': 'error', 'error': {{'type': 'overloaded_error', "
    "'message': 'Overloaded'}}, 'request_id': 'req_011C{token}'}}",
    "RateLimitError: Error code: 429 - {{'error': {{'message': 'Rate limit reached for gpt-4o in "
    "organization org-{token} on tokens per min (TPM): Limit 30000, Used {n}, Requested {n}. "
    "Please try again in {time}.', 'type': 'tokens', 'code': 'rate_limit_exceeded'}}}}",
    "This model's maximum context length is 128000 tokens. However, you sent {n} tokens.",
    "529 overloaded (request {hex}, attempt {n})",
    "upstream returned 502 for order {n} after {n} ms",
    "ThrottlingException: Too many requests (Service: Bedrock, Request ID: {uuid})",
    "ConnectionError: <urllib3.connection.HTTPConnection object at 0x7f{hex}>: [Errno 111] refused",
    "connect ECONNREFUSED 10.0.{n}.7:{n}",
    "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/tmp{temp}/out-{n}.csv'",
    "KeyError: 'customer-{n}'",
    "no account for {temp}@example.com at 2026-01-{n}T10:{n}:00Z",
    "Exit code 1\nworker {n} could not lock job {uuid}",
    "Timed out after {time}",
]


@pytest.mark.parametrize("template", SAME)
def test_ids_and_numbers_are_set_aside(template):
    rng, fingerprints = random.Random(0), set()
    for n in range(0, 1200, 3):
        text = template.format(
            n=n,
            token=token(rng, 22),
            hex=token(rng, 8, "0123456789abcdef"),
            uuid=uuid.UUID(int=rng.getrandbits(128)),
            temp=token(rng, 8, string.ascii_lowercase + string.digits + "_"),
            time=rng.choice([f"{n}ms", f"{n / 100}s", f"{n} seconds", f"6m{n}s"]),
        )
        fingerprints.add(read_error(text).fingerprint)
    assert len(fingerprints) == 1


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("Error code: {} - try later", 500, 529),
        ("{} overloaded", 503, 529),
        ("APIError: {} from the provider", 429, 500),
        ("HTTP {}", 404, 502),
        ("HTTP/1.1 {}", 301, 302),
        ("status_code: {}, model_name: gpt-4o", 401, 429),
        ('{{"error": {{"code": {}}}}}', 403, 500),
        ("Request failed with status code {}", 404, 500),
        ("upstream returned {}.", 502, 504),
        ("the search failed ({})", 429, 503),
        ("Exit code {}", 1, 137),
        ("Exit Code: {}", 1, 2),
        ("Command '['make']' returned non-zero exit status {}.", 1, 2),
        ("process exited with code {}\nsee the log", 1, 127),
        ("KeyError: '{}'", "customer", "password"),
        ("no such table: {}", "orders2024", "users2024"),
        ("{}: no", "TypeError", "ValueError"),
        ("Command failed: make\n{}", "disk full", "permission denied"),
        ("1 validation error for Order\n{}\n  Field required", "price", "name"),
    ],
)
def test_other_errors_are_told_apart(template, one, other):
    assert read_error(template.format(one))[1] != read_error(template.format(other))[1]


def raised(work):
    try:
        work()
    except Exception as error:
        return traceback.format_exc(), f"{type(error).__name__}: {error}"


def test_a_traceback_is_its_exception():
    whole, short = raised(lambda: {}["price"])
    assert read_error(whole) == read_error(short)
    assert read_error(whole).reason == "KeyError: 'price'"


def test_a_chain_of_exceptions_gives_the_one_that_escaped():
    def load():
        try:
            json.loads("{")
        except ValueError as error:
            raise RuntimeError("the settings are broken") from error

    assert read_error(raised(load)[0]).reason == "RuntimeError: the settings are broken"


def test_a_failed_command_gives_what_it_printed():
    done = subprocess.run([sys.executable, "-Sc", "import tides"], capture_output=True, check=False)
    text = f"Command failed: python job.py\n{done.stderr.decode()}"
    assert read_error(text).reason == "ModuleNotFoundError: No module named 'tides'"


@pytest.mark.parametrize(("sdk", "client"), [(openai, "OpenAI"), (anthropic, "Anthropic")])
def test_a_vendors_own_error_gives_its_status_and_message(sdk, client):
    api = getattr(sdk, client)(api_key="made-up", base_url="http://127.0.0.1:1")
    http = sys.modules[type(api.base_url).__module__.partition(".")[0]]
    body = {"error": {"type": "overloaded_error", "message": "Overloaded"}}
    answer = http.Response(529, json=body, request=http.Request("POST", api.base_url))
    error = api._make_status_error_from_response(answer)
    assert read_error(f"{type(error).__name__}: {error}").reason.startswith("529 Overloaded")


REASONS = [
    ("Command failed:\nnpm run build\nthe disk is full", "the disk is full"),
    ("Exit code 3\nno tide table", "no tide table"),
    (
        "Error: Command failed: git push\nfatal: no upstream branch\n    at run (a.js:1:2)",
        "fatal: no upstream branch",
    ),
    (
        "Command failed: cc a.c\na.c: In function 'main':\na.c:3:1: error: expected ';'\n"
        "make: *** [all] Error 1",
        "a.c:3:1: error: expected ';'",
    ),
    ("\x1b[31mTypeError: x is null\x1b[0m\n    at f (a.js:1:2)", "TypeError: x is null"),
    (
        "Server error '503 Service Unavailable' for url 'http://a/b'\n"
        "For more information check: https://developer.mozilla.org/",
        "Server error '503 Service Unavailable' for url 'http://a/b'",
    ),
    ("The budget ran out.\nAsk for more.", "The budget ran out."),
    ("Command failed:", "Command failed:"),
    ("???", "???"),
]


@pytest.mark.parametrize(("text", "reason"), REASONS)
def test_the_reason_is_the_line_that_says_why(text, reason):
    assert read_error(text).reason == reason


@pytest.mark.parametrize("piece", ["a", "1", "a1-", "\n", "x:\n", "a@", "'message': '"])
def test_a_huge_error_gives_a_short_reason(piece):
    assert len(read_error(piece * 100_000).reason) <= 300
