"""Certificates. Browsers give a page the microphone only over HTTPS, or on localhost."""

import datetime
import hashlib
import ipaddress
import socket
import ssl
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from duplex.errors import SetupError
from duplex.runtime.failures import file_errors_as
from duplex.runtime.hub import cache_folder

_VALID_DAYS = 365  # Apple's devices refuse a much longer one


@dataclass(frozen=True)
class Certificate:
    """PEM files. `key` may be left out if `chain` holds it. Raises SetupError unless they make a pair."""

    chain: Path
    key: Path | None = None

    def __post_init__(self) -> None:
        def refuse_password() -> str:
            raise SetupError("the TLS key is protected by a password: give a decrypted copy")

        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.chain, self.key, refuse_password)
        except OSError as error:
            mismatch = getattr(error, "reason", None) in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
            cause = "the key is not its own" if mismatch else "it and its key must be readable PEM files"
            raise SetupError(f"cannot use the TLS certificate '{self.chain}': {cause}") from error


def self_signed(addresses: Iterable[str]) -> Certificate:
    """For `addresses` and this machine's names. It is kept, so that a phone has to accept it only once."""
    hosts = sorted({"localhost", "127.0.0.1", "::1", socket.gethostname(), *addresses})
    file = cache_folder() / f"self-signed-{hashlib.sha256(repr(hosts).encode()).hexdigest()[:16]}.pem"
    with file_errors_as(SetupError, f"cannot keep a certificate in '{file.parent}'"):
        if not _is_fresh(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:  # for its owner alone
                draft.write(_issue(hosts))
            Path(draft.name).replace(file)
    return Certificate(file)


def _is_fresh(file: Path) -> bool:
    try:
        expires = x509.load_pem_x509_certificate(file.read_bytes()).not_valid_after_utc
    except (FileNotFoundError, ValueError):
        return False
    return expires > datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=30)


def _issue(hosts: Iterable[str]) -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Duplex")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=_VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName([_name(h) for h in hosts if h.isascii()]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
