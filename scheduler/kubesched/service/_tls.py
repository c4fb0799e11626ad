"""The serving certificate: from files that may be replaced at any time, or self-signed."""

import ipaddress
import logging
import os
import re
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kubesched.config._errors import InputError

logger = logging.getLogger(__name__)
_SUITE = re.compile(
    r"TLS_(?:(ECDHE_(?:RSA|ECDSA))|RSA)_WITH_(?:AES_(128|256)_(GCM|CBC)_(SHA\d*)|CHACHA20_POLY1305(?:_SHA256)?)"
)
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")


@dataclass(frozen=True)
class TlsPolicy:
    min_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_2
    cipher_suites: Sequence[str] = ()
    """By their IANA names. As in Go, those of TLS 1.3 cannot be chosen."""

    def context(self, certificate: Path, key: Path) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = self.min_version
        if ciphers := [_openssl_name(each) for each in self.cipher_suites if each not in _TLS13_SUITES]:
            context.set_ciphers(":".join(ciphers))
        context.load_cert_chain(certificate, key, password="")  # Or OpenSSL would prompt for one.
        return context


def from_files(certificate: Path, key: Path, policy: TlsPolicy) -> ssl.SSLContext:
    """A context that presents, at each handshake, the latest usable pair that the files have held."""

    def load() -> ssl.SSLContext:
        try:
            return policy.context(certificate, key)
        except ssl.SSLError:
            why = "they are not a PEM certificate and its unencrypted key"
        except OSError as error:
            why = error.strerror or str(error)
        raise InputError(f"cannot serve with {certificate} and {key}: {why}")

    seen = _file_versions(certificate, key)
    first = current = load()

    def on_handshake(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        nonlocal seen, current
        if (versions := _file_versions(certificate, key)) != seen:
            seen = versions
            try:
                current = load()
                logger.info("Reloaded the certificate %s", certificate)
            except InputError as error:  # Most likely one file is new and the other not yet.
                logger.warning("Keeping the old certificate: %s", error)
        connection.context = current

    first.sni_callback = on_handshake  # Called whether or not the client names a server.
    return first


def self_signed(address: str, policy: TlsPolicy) -> ssl.SSLContext:
    pair = new_pair(address)
    with _in_memory(pair[0]) as certificate, _in_memory(pair[1]) as key:
        return policy.context(certificate, key)


def kept_in(folder: Path, address: str, policy: TlsPolicy) -> ssl.SSLContext:
    """The pair that kube-scheduler keeps in its `--cert-dir`, self-signed first if there is none."""
    paths = folder / "kube-scheduler.crt", folder / "kube-scheduler.key"
    try:
        if not any(path.exists() for path in paths):
            folder.mkdir(parents=True, exist_ok=True)
            for path, mode, content in zip(paths, (0o644, 0o600), new_pair(address), strict=True):
                path.touch(mode)
                path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot keep a certificate in {folder}: {error.strerror}") from None
    return from_files(*paths, policy)


def new_pair(address: str) -> tuple[bytes, bytes]:
    """A certificate for localhost and this address, good for a year, and its key."""
    # Imported here, since it is slow to load and a given certificate needs none of it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.x509.oid import ExtendedKeyUsageOID

    key = rsa.generate_private_key(65537, 2048)  # Lists of allowed cipher suites often name only RSA.
    now = datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"localhost@{now.timestamp():.0f}")])
    addresses = map(ipaddress.ip_address, dict.fromkeys(("127.0.0.1", address)))
    names = [x509.DNSName("localhost"), *(x509.IPAddress(ip) for ip in addresses if not ip.is_unspecified)]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private


@contextmanager
def _in_memory(content: bytes) -> Iterator[Path]:
    """A file to read once. `ssl` loads keys from files alone, and a container may have nowhere to write."""
    if Path("/dev/fd").is_dir():
        read_end, write_end = os.pipe()
        with os.fdopen(read_end, "rb"):
            with os.fdopen(write_end, "wb") as pipe:
                pipe.write(content)  # Less than the one page that every pipe holds.
            yield Path(f"/dev/fd/{read_end}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "secret.pem")).write_bytes(content)
            yield path


def _file_versions(*paths: Path) -> list[tuple[int, int, int]]:
    try:
        return [(each.st_ino, each.st_ctime_ns, each.st_size) for each in map(Path.stat, paths)]
    except OSError:
        return []


def _openssl_name(suite: str) -> str:
    if match := _SUITE.fullmatch(suite):
        exchange, bits, mode, digest = match.groups()
        cipher = (f"AES{bits}", "GCM" if mode == "GCM" else "", digest) if bits else ("CHACHA20-POLY1305",)
        name = "-".join(filter(None, (exchange, *cipher))).replace("_", "-")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).set_ciphers(name)
            return name
        except ssl.SSLError:
            pass
    raise InputError(
        f"{suite!r} is not a supported cipher suite, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
    )
