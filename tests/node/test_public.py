"""`expose: public`, as a caller on the internet meets it: the load balancer's address, TLS and the real Caddy."""

import hashlib
import os

import pytest
from node.servers import ECHO
from node.tier.network import OFFICE, STRANGER

from stacks import ROOT

SERVING = {
    "anywhere": ECHO | {"expose": "public", "apiKey": {"secret": "anywhere"}},
    "office": ECHO | {"expose": "public", "apiKey": {"secret": "office"}, "allowedIps": [f"{OFFICE}/32"]},
}


@pytest.fixture(scope="module")
def public(public_site):
    public_site.up(ROOT, SERVING)
    return public_site


def test_the_right_key_is_answered_and_is_not_passed_on(public):
    with public.client("anywhere") as client:
        for headers in (public.bearer("anywhere"), {"X-API-Key": public.keys["anywhere"]}):
            answer = client.get("/echo", headers=headers)
            assert answer.status_code == 200, answer.text
            assert answer.json()["pod"].startswith("anywhere-")
            assert public.keys["anywhere"] not in answer.text


def test_no_key_and_a_wrong_one_are_refused(public):
    key = public.keys["anywhere"]
    wrong = [{}, {"Authorization": "Bearer"}, {"X-API-Key": ""}, public.bearer("office")]
    wrong += [{"Authorization": f"Bearer {near}"} for near in (key[:-1], f"{key}0", "*", "{env.KEY_ANYWHERE}")]
    with public.client("anywhere") as client:
        assert [client.get("/echo", headers=headers).status_code for headers in wrong] == [401] * len(wrong)


def test_allowed_ips_refuses_another_address_even_with_the_key(public):
    with public.client("office", OFFICE) as client:
        assert client.get("/echo", headers=public.bearer("office")).json()["pod"].startswith("office-")
        assert client.get("/echo").status_code == 401
    with public.client("office", STRANGER) as client:
        assert client.get("/echo", headers=public.bearer("office")).status_code == 403
        assert client.get("/echo", headers=public.bearer("office") | {"X-Forwarded-For": OFFICE}).status_code == 403


def test_a_streamed_answer_arrives_as_it_is_written(public):
    key = public.bearer("anywhere")
    with public.client("anywhere") as client, client.stream("GET", "/stream", headers=key) as answer:
        lines = answer.iter_lines()
        assert next(lines) == "first"
        # The server holds its second line back until this, so a proxy that buffers cannot pass.
        client.post("/release", headers=key).raise_for_status()
        assert list(lines) == ["released"]


def test_a_large_body_arrives_whole(public):
    body = os.urandom(128 * 1024**2)
    with public.client("anywhere") as client:
        answer = client.post("/echo", content=body, headers=public.bearer("anywhere"))
    assert answer.json()["sha256"] == hashlib.sha256(body).hexdigest()
