"""TLS clients that trust what Go's do, whatever the defaults of this version of Python."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, Self

# Python's own list, at the security level that admits RSA keys of 1,024 bits.
_CIPHERS = "@SECLEVEL=1:ECDH+AESGCM:ECDH+CHACHA20:ECDH+AES:DHE+AES:!aNULL:!eNULL:!aDSS:!SHA1:!AESCCM"


class Pem(NamedTuple):
    data: bytes = b""
    file: str = ""
    """Where it was read, if it is not inline."""

    @classmethod
    def read(cls, encoded: str, file: str | None) -> Self:
        """From a pair of fields such as `client-key-data` and `client-key`. The first wins."""
        if encoded or not file:
            return cls(base64.b64decode(encoded))
        if not (data := Path(file).read_bytes()):
            raise ValueError(f"{file} is empty")
        return cls(data, str(file))


class TlsSettings(NamedTuple):
    authority: Pem = Pem()
    """If empty, the system's authorities are trusted."""
    certificate: Pem = Pem()
    key: Pem = Pem()
    verify: bool = True
    server_name: tuple[str, str] | None = None
    """A host, and the name to ask it for and to expect in its certificate."""

    def context(self) -> ssl.SSLContext:
        """Raises OSError or ValueError."""
        context = _SslContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        context.set_ciphers(_CIPHERS)
        # Any trusted certificate may end a chain. VERIFY_X509_STRICT stays off: it demands key identifiers.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        if self.authority.data:
            context.load_verify_locations(cadata=self.authority.data.decode("ascii", "ignore"))
        elif self.verify:
            context.load_default_certs()
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Without a password, OpenSSL would ask for that of an encrypted key on the terminal.
        if self.certificate.file and (self.key.file or not self.key.data):
            context.load_cert_chain(self.certificate.file, self.key.file or None, password="")
        elif self.certificate.data:
            with tempfile.TemporaryDirectory() as folder:  # The ssl module reads keys from files only.
                (chain := Path(folder, "client.pem")).write_bytes(
                    self.certificate.data + b"\n" + self.key.data
                )
                context.load_cert_chain(chain, password="")
        return context


class _SslContext(ssl.SSLContext):
    """Applies the server name itself, since a connection through SOCKS cannot be given one."""

    server_name: tuple[str, str] | None = None

    def wrap_bio(  # type: ignore[override]
        self, *buffers: Any, server_hostname: str | None = None, **options: Any
    ) -> ssl.SSLObject:
        host = (server_hostname or "").rstrip(".").lower()
        if self.server_name and host == self.server_name[0].rstrip(".").lower():
            host = self.server_name[1]
        options["server_hostname"] = host or None
        return super().wrap_bio(*buffers, **options)
