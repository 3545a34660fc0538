"""The ways in which an AWS profile gets its keys. Amazon's sign-in services are mocked on loopback."""

import hashlib
import json
import os
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

import zarramid as zm
from helpers import assert_same_bits, cli, noise
from mock_bucket import error, xml

pytestmark = pytest.mark.slow

PIXELS = noise((64, 64))


def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def key_of(headers):
    return re.search("Credential=([^/]*)", headers["authorization"])[1]


class SignIn(BaseHTTPRequestHandler):
    """Gives out numbered keys, as STS does for a role and the SSO portal for a token."""

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        key, expiry = self.issue((form["RoleArn"], key_of(self.headers)))
        keys = xml(
            "Credentials", AccessKeyId=key, SecretAccessKey="s", SessionToken=key, Expiration=iso(expiry)
        )
        self.send(xml("AssumeRoleResponse", xml("AssumeRoleResult", keys)))

    def do_GET(self):
        key, expiry = self.issue((self.path, self.headers["x-amz-sso_bearer_token"]))
        keys = {"accessKeyId": key, "secretAccessKey": "s", "sessionToken": key, "expiration": expiry * 1000}
        self.send(json.dumps({"roleCredentials": keys}))

    def issue(self, request):
        self.server.requests.append(request)
        key = f"ISSUED{len(self.server.requests)}"
        self.server.expiries[key] = int(time.time()) + self.server.lifetime
        return key, self.server.expiries[key]

    def send(self, text):
        self.send_response(200)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def sign_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), SignIn) as server:
        server.requests, server.expiries, server.lifetime = [], {}, 3600
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def configure(s3, sign_in, tmp_path, monkeypatch):
    """Makes `lab` the current profile, with these settings. Each service that it can reach is a mock."""

    def configure(settings):
        services = f"[services mocks]\ns3 =\n  endpoint_url = {s3.url}\n"
        (tmp_path / "config").write_text(f"[profile lab]\nservices = mocks\n{settings}\n{services}")

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in (
        "ENDPOINT_URL_STS",
        "ENDPOINT_URL_SSO",
        "ENDPOINT_URL_SSO_OIDC",
        "EC2_METADATA_SERVICE_ENDPOINT",
    ):
        monkeypatch.setenv(f"AWS_{name}", sign_in.url)
    return configure


def keys_used(s3, source=PIXELS, **options):
    zm.write_image(source, s3 / "it", chunks=32, levels=2, **options)
    assert_same_bits(s3.zarr("it")["0"][...], PIXELS)
    return {key_of(it.headers) for it in s3.requests}


OWN = "aws_access_key_id = OWN\naws_secret_access_key = made-up"
ROLE = f"role_arn = arn:aws:iam::1:role/writer\nsource_profile = own\n[profile own]\n{OWN}"


def test_the_endpoint_comes_from_a_services_section(configure, s3):
    configure(OWN)
    assert keys_used(s3) == {"OWN"}
    cli("verify", s3 / "it")


def test_a_role_is_assumed_once(configure, s3, sign_in):
    configure(ROLE)
    assert keys_used(s3) == {"ISSUED1"}
    assert sign_in.requests == [("arn:aws:iam::1:role/writer", "OWN")]
    assert {it.headers["x-amz-security-token"] for it in s3.requests} == {"ISSUED1"}


def test_single_sign_on_uses_the_token_of_aws_sso_login(configure, s3, sign_in, tmp_path):
    session = f"[sso-session lab]\nsso_region = eu-west-1\nsso_start_url = {sign_in.url}"
    configure(f"sso_session = lab\nsso_account_id = 1\nsso_role_name = writer\n{session}")
    assert "aws sso login" in cli("info", s3 / "it", code=1).stderr
    token = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(b'lab').hexdigest()}.json"
    token.parent.mkdir(parents=True)
    token.write_text(json.dumps({"accessToken": "signed-in", "expiresAt": iso(time.time() + 3600)}))
    assert keys_used(s3) == {"ISSUED1"}
    assert sign_in.requests == [("/federation/credentials?role_name=writer&account_id=1", "signed-in")]


def test_a_program_gives_the_keys(configure, s3, tmp_path):
    keys = {"Version": 1, "AccessKeyId": "PRINTED", "SecretAccessKey": "made-up"}
    (tmp_path / "keys.py").write_text(f"print({json.dumps(keys)!r})")
    configure(f"credential_process = {sys.executable} {tmp_path / 'keys.py'}")
    assert keys_used(s3) == {"PRINTED"}


def test_keys_are_renewed_during_a_write(configure, s3, sign_in):
    def outlast_the_keys(block):
        time.sleep(max(sign_in.expiries["ISSUED1"] - time.time(), 0))
        return block

    def check_expiry(request):
        return sign_in.expiries[key_of(request.headers)] < time.time() and error(400, "ExpiredToken")

    configure(ROLE)
    sign_in.lifetime, s3.intercept = 4, check_expiry
    assert len(keys_used(s3, zm.map_blocks(outlast_the_keys, PIXELS, dtype=PIXELS.dtype))) > 1


def test_refused_keys_are_read_again_from_their_file(configure, s3):
    def rotate(block):
        configure(OWN.replace("OWN", "NEXT"))
        s3.intercept = lambda request: key_of(request.headers) == "OWN" and error(400, "ExpiredToken")
        time.sleep(1.1)
        return block

    configure(OWN)
    source = zm.map_blocks(rotate, PIXELS, blocks=PIXELS.shape, dtype=PIXELS.dtype)
    assert keys_used(s3, source) == {"OWN", "NEXT"}


@pytest.mark.parametrize("source", [None, "Ec2InstanceMetadata", "EcsContainer"])
def test_the_machines_own_identity_is_not_asked_for_unasked(source, configure, s3, sign_in):
    configure(f"role_arn = arn:aws:iam::1:role/writer\ncredential_source = {source}" if source else "")
    variables = {"AWS_EC2_METADATA_DISABLED": "false", "AWS_CONTAINER_CREDENTIALS_FULL_URI": sign_in.url}
    assert (
        "instance_credentials"
        in cli("info", s3 / "it", code=1 if source else 2, env=os.environ | variables).stderr
    )
    assert sign_in.requests == s3.requests == []


@pytest.mark.parametrize(
    "settings, message",
    [
        (f"{OWN}\nservices = typo", "[services typo], which ~/.aws/config lacks"),
        (f"{OWN}\nservices = flat\n[services flat]\ns3 =\nendpoint_url = http://127.0.0.1:1", "Indent it"),
        (f"mfa_serial = arn:aws:iam::1:mfa/me\n{ROLE}", "asks for an MFA code"),
        ("sso_session = my lab\n[sso-session my lab]\nsso_region = eu-west-1", "Rename it"),
    ],
)
def test_a_profile_that_cannot_work_is_refused_with_its_cause(settings, message, configure, s3, sign_in):
    # Should a mistake go unnoticed, the requests still go to the mock.
    configure(f"endpoint_url = {s3.url}\n{settings}")
    assert message in cli("info", s3 / "it", code=2).stderr
    assert sign_in.requests == s3.requests == []


def test_an_issued_token_that_the_server_echoes_is_not_shown(configure, s3):
    configure(ROLE)
    s3.intercept = lambda it: error(
        400, "InvalidToken", Message=f"{it.headers['x-amz-security-token']} is wrong"
    )
    assert "InvalidToken: *** is wrong" in cli("info", s3 / "it", code=1).stderr
