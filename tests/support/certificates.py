"""Throwaway certificates."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


class Identity:
    """A certificate and its key, in files. Without an issuer it is an authority.

    Like those of older clusters, it has neither key identifiers nor a key usage.
    """

    def __init__(self, folder, name, issuer=None, address=LOOPBACK, password=None, *, ca=False, key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        signer, now = issuer or self, datetime.now(UTC)
        builder = (
            x509.CertificateBuilder(
                signer.name, self.name, self.key.public_key(), x509.random_serial_number()
            )
            .not_valid_before(now - timedelta(1))
            .not_valid_after(now + timedelta(1))
            .add_extension(x509.BasicConstraints(ca=ca or not issuer, path_length=None), critical=True)
        )
        if address:
            builder = builder.add_extension(x509.SubjectAlternativeName([address]), critical=False)
        certificate = builder.sign(signer.key, hashes.SHA256())
        pem = serialization.Encoding.PEM
        lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        self.cert_file, self.key_file = folder / f"{name}.crt", folder / f"{name}.key"
        self.cert_file.write_bytes(certificate.public_bytes(pem))
        self.key_file.write_bytes(self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))

    def serving(self, clients=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert_file, self.key_file)
        if clients:
            context.load_verify_locations(clients.cert_file)
            context.verify_mode = ssl.CERT_REQUIRED
        return context
