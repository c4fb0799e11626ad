import asyncio
import ssl
import tempfile
from contextlib import asynccontextmanager

import pytest

from kubesched.config._errors import InputError
from kubesched.service._server import listening
from kubesched.service._tls import TlsPolicy, from_files, kept_in, new_pair, self_signed
from tests.support.controlplane import free_port

POLICY = TlsPolicy()


@pytest.fixture(scope="module")
def pairs():
    return [new_pair("127.0.0.1") for _ in range(2)]


@asynccontextmanager
async def serving(context):
    """Yields a function that shakes hands, and returns the certificate and the cipher."""

    async def handshake(newest=ssl.TLSVersion.TLSv1_3, trusting=None, name="127.0.0.1"):
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        client.maximum_version = newest
        if trusting:
            client.load_verify_locations(cadata=trusting.decode())
        else:
            client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=client, server_hostname=name)
        session = writer.get_extra_info("ssl_object")
        result = ssl.DER_cert_to_PEM_cert(session.getpeercert(binary_form=True)).encode(), session.cipher()[0]
        writer.close()
        await writer.wait_closed()
        return result

    port = free_port()
    async with listening([], "127.0.0.1", port, tls=context):
        yield handshake


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])  # Only a name is sent in the handshake.
async def test_a_new_pair_is_served_once_both_halves_are_there(tmp_path, pairs, caplog, name):
    (old, old_key), (new, new_key) = pairs
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    certificate.write_bytes(old)
    key.write_bytes(old_key)
    async with serving(from_files(certificate, key, POLICY)) as handshake:
        assert (await handshake(trusting=old, name=name))[0] == old
        certificate.write_bytes(new)
        assert (await handshake(name=name))[0] == (await handshake(name=name))[0] == old
        assert caplog.text.count("Keeping the old certificate") == 1
        key.unlink()
        assert (await handshake(name=name))[0] == old
        (tmp_path / "next.key").write_bytes(new_key)
        key.symlink_to("next.key")  # As the kubelet updates a mounted Secret.
        assert (await handshake(trusting=new, name=name))[0] == new


async def test_a_self_signed_pair_needs_nowhere_to_write(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    async with serving(self_signed("127.0.0.1", POLICY)) as handshake:
        await handshake(trusting=(await handshake())[0], name="localhost")


async def test_a_certificate_folder_keeps_its_pair(tmp_path):
    served = []
    for _ in range(2):
        async with serving(kept_in(tmp_path / "certs", "127.0.0.1", POLICY)) as handshake:
            served.append((await handshake())[0])
    assert served == [(tmp_path / "certs/kube-scheduler.crt").read_bytes()] * 2
    assert (tmp_path / "certs/kube-scheduler.key").stat().st_mode & 0o777 == 0o600


def test_unusable_files_are_named(tmp_path, pairs):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    with pytest.raises(InputError, match=r"tls\.crt and .*tls\.key: No such file"):
        from_files(certificate, key, POLICY)
    certificate.write_bytes(pairs[0][0])
    key.write_bytes(pairs[1][1])
    with pytest.raises(InputError, match="not a PEM certificate and its unencrypted key"):
        from_files(certificate, key, POLICY)


async def test_the_minimum_version_holds():
    async with serving(self_signed("127.0.0.1", TlsPolicy(ssl.TLSVersion.TLSv1_3))) as handshake:
        await handshake()
        with pytest.raises((ssl.SSLError, ConnectionError)):
            await handshake(ssl.TLSVersion.TLSv1_2)


@pytest.mark.parametrize(
    ("suite", "cipher"),
    [
        ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"),
        ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256", "ECDHE-RSA-AES128-SHA256"),
        ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "ECDHE-RSA-CHACHA20-POLY1305"),
    ],
)
async def test_cipher_suites_go_by_their_names_in_go(suite, cipher):
    suites = ["TLS_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", suite]
    async with serving(self_signed("127.0.0.1", TlsPolicy(cipher_suites=suites))) as handshake:
        assert (await handshake(ssl.TLSVersion.TLSv1_2))[1] == cipher


@pytest.mark.parametrize("suite", ["ALL", "TLS_RSA_WITH_RC4_128_SHA", "TLS_RSA_WITH_AES_128_GCM_SHA999"])
def test_an_unknown_cipher_suite_is_named(suite):
    with pytest.raises(InputError, match=f"'{suite}' is not a supported cipher suite"):
        self_signed("127.0.0.1", TlsPolicy(cipher_suites=[suite]))
