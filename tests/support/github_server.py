"""A stand-in for api.github.com on loopback, which the real gh reaches as its HTTPS proxy."""

import json
import ssl
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.github import VIEWER

ROOT = Path(__file__).parents[2]
INSTALLED = ROOT / ".cache/interop/github"
HOST, TOKEN = "api.github.com", "made-up-token"


def execute(github, query, variables):
    """What GitHub's published schema makes of a query, over the made-up data."""
    members = {name: sorted(logins) for name, logins in github.members.items()}
    given = {
        "query": query,
        "variables": variables,
        "viewer": VIEWER,
        "pulls": github.pulls,
        "members": members,
    }
    command = ["node", ROOT / "tests/interop/github/execute.mjs", INSTALLED]
    return json.loads(subprocess.run(command, input=json.dumps(given).encode(), capture_output=True).stdout)


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.hosts.add(self.path)
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        request = json.loads(b"".join(self._chunks()))
        status, answer = 401, {"message": "Bad credentials"}
        if self.path == "/graphql" and self.headers["Authorization"] == f"token {TOKEN}":
            self.server.github.calls.append(request["variables"])
            status, answer = 200, execute(self.server.github, request["query"], request["variables"])
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:size]
        self.rfile.readline()

    def log_message(self, *arguments):
        pass


class GitHubServer(ThreadingHTTPServer):
    """`env` is all that gh needs. `hosts` are those that it asked for."""

    def __init__(self, github, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.github, self.hosts = github, set()
        certificate = _write_certificate(folder / "github.pem")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        self.env = {"HOME": str(folder), "GH_TOKEN": TOKEN, "SSL_CERT_FILE": str(certificate)}
        self.env["HTTPS_PROXY"] = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


def _write_certificate(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    return file
