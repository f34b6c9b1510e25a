"""Certificates for listening beyond loopback, and trusting one by its hash."""

import hmac
import secrets
import ssl
import tempfile
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from buzznode.errors import BuzzError


def pinned_context(pin: str) -> ssl.SSLContext:
    """Trusts one certificate, whatever its names and dates. Nothing is sent until it has been seen."""

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if not hmac.compare_digest(sha256(self.getpeercert(binary_form=True) or b"").hexdigest(), pin):
                raise ssl.SSLCertVerificationError(
                    ssl.SSL_ERROR_SSL, "its certificate is not the one in the invite; ask for a new invite"
                )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context


def new_certificate() -> str:
    """A self-signed certificate and its private key, as PEM. It never expires: its hash is the trust."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "buzznode")])
    first, last = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), first, last)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (builder.sign(key, hashes.SHA256()).public_bytes(pem) + private).decode()


def pin_of(pem: bytes) -> str:
    """Empty for a certificate that an authority signed: its renewal must not break the invites."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes

    certificate = x509.load_pem_x509_certificates(pem)[0]
    return certificate.fingerprint(hashes.SHA256()).hex() if certificate.issuer == certificate.subject else ""


def sealed_server_context(pem: str) -> ssl.SSLContext:
    """OpenSSL takes a key only from a file, so it gets one under a password that is never stored."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization

    password, encoding = secrets.token_hex(32).encode(), serialization.Encoding.PEM
    key = serialization.load_pem_private_key(pem.encode(), None).private_bytes(
        encoding, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tls.pem")
        file.write_bytes(x509.load_pem_x509_certificates(pem.encode())[0].public_bytes(encoding) + key)
        context.load_cert_chain(file, password=password)
    return context


def own_server_context(certificate: str, key: str) -> ssl.SSLContext:
    def no_password() -> bytes:  # OpenSSL would ask at the node's terminal
        raise BuzzError(f"{key} is protected by a password, which the node has no way to ask for")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, no_password)
    except ssl.SSLError:
        raise BuzzError(f"{certificate} and {key} are not a PEM certificate and its private key") from None
    except OSError as error:
        raise BuzzError(f"cannot read {certificate} and {key}: {error.strerror}") from None
    return context
