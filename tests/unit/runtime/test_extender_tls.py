import base64

import pytest
from cryptography import x509

from kubesched.config._errors import InputError
from tests.support.builders import node, pod
from tests.support.certificates import Identity
from tests.support.extender import extender
from tests.support.rig import explained, watching

CLUSTER = node("a"), node("b"), pod("web")
ONLY_B = {"NodeNames": ["b"]}


def given(form, **files):
    """Fields of `tlsConfig`, as File or as Data."""
    return {
        name + form: str(file) if form == "File" else base64.b64encode(file.read_bytes()).decode()
        for name, file in files.items()
    }


@pytest.fixture
def authority(tmp_path):
    return Identity(tmp_path, "authority")


async def outcome(fake, *, https=True, **tls):
    answer = await explained(*CLUSTER, extenders=[fake.entry(enableHTTPS=https, tlsConfig=tls)])
    return answer.node or answer.message


def last_client(fake):
    return fake.certificates[-1]["subject"][0][0][1]


@pytest.mark.parametrize("form", ["File", "Data"])
async def test_the_server_is_checked_against_the_authority(tmp_path, authority, form):
    async with extender(ssl=Identity(tmp_path, "server", authority).serving(), filter=ONLY_B) as fake:
        assert await outcome(fake, **given(form, ca=authority.cert_file)) == "b"
        stranger = given(form, ca=Identity(tmp_path, "stranger").cert_file)
        assert "CERTIFICATE_VERIFY_FAILED" in await outcome(fake, **stranger)


async def test_an_intermediate_can_be_the_authority(tmp_path, authority):
    intermediate = Identity(tmp_path, "intermediate", authority, ca=True)
    async with extender(ssl=Identity(tmp_path, "server", intermediate).serving(), filter=ONLY_B) as fake:
        assert await outcome(fake, **given("File", ca=intermediate.cert_file)) == "b"


async def test_without_an_authority_only_enable_https_or_insecure_accept_any_server(tmp_path, authority):
    async with extender(ssl=Identity(tmp_path, "server", authority).serving(), filter=ONLY_B) as fake:
        assert await outcome(fake) == "b"
        assert await outcome(fake, https=False, insecure=True) == "b"
        assert "CERTIFICATE_VERIFY_FAILED" in await outcome(fake, https=False)


async def test_server_name_stands_in_for_the_host(tmp_path, authority):
    server = Identity(tmp_path, "server", authority, x509.DNSName("extender.example"))
    async with extender(ssl=server.serving(), filter=ONLY_B) as fake:
        trust = given("File", ca=authority.cert_file)
        assert "mismatch" in await outcome(fake, **trust)
        assert await outcome(fake, **trust, serverName="extender.example") == "b"


@pytest.mark.parametrize(("cert", "key"), [("File", "File"), ("Data", "Data"), ("File", "Data")])
async def test_a_client_certificate_is_presented(tmp_path, authority, cert, key):
    server, client = (Identity(tmp_path, name, authority) for name in ("server", "client"))
    async with extender(ssl=server.serving(clients=authority), filter=ONLY_B) as fake:
        trust = given("File", ca=authority.cert_file)
        assert (await outcome(fake, **trust)).startswith("calling filter of extender")
        pair = given(cert, cert=client.cert_file) | given(key, key=client.key_file)
        assert await outcome(fake, **trust, **pair) == "b"
    assert last_client(fake) == "client"


async def test_a_rotated_client_certificate_is_used_once_both_files_are_in_place(tmp_path, authority):
    server, old, new = (Identity(tmp_path, name, authority) for name in ("server", "old", "new"))
    tls = given("File", ca=authority.cert_file, cert=old.cert_file, key=old.key_file)
    async with (
        extender(ssl=server.serving(clients=authority), filter=ONLY_B) as fake,
        watching(*CLUSTER, extenders=[fake.entry(tlsConfig=tls)]) as rig,
    ):
        new.cert_file.replace(old.cert_file)
        assert ((await rig.explain("web")).node, last_client(fake)) == ("b", "old")
        new.key_file.replace(old.key_file)
        assert ((await rig.explain("web")).node, last_client(fake)) == ("b", "new")


async def test_unusable_files_are_refused_at_the_start(tmp_path, authority):
    locked = Identity(tmp_path, "locked", authority, password=b"secret")
    async with extender(filter=ONLY_B) as fake:
        for tls in (
            given("File", ca=tmp_path / "missing"),
            given("Data", ca=authority.key_file),
            given("File", cert=locked.cert_file, key=authority.key_file),
            given("File", cert=locked.cert_file, key=locked.key_file),
            given("Data", cert=authority.cert_file),
        ):
            with pytest.raises(InputError, match=f"extender {fake.url}: tlsConfig: "):
                await outcome(fake, **tls)
