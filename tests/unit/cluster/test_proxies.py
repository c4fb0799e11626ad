import pytest
from yarl import URL

from kubesched.cluster.http._proxies import Proxies
from tests.support.kubeconfigs import isolate


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.8.0.1", "[::1]"], ["127.example", "10.0.0.1"]),
        ("a.example, *", ["b.example", "10.0.0.1"], []),
        ("10.96.0.0/12", ["10.96.0.1", "10.111.0.1:6443"], ["10.112.0.1", "a.example", "[fd00::1]"]),
        ("10.96.0.1/12,bad/cidr", ["10.97.0.1"], ["bad"]),
        ("fd00::/8", ["[fd00::1]:6443"], ["[fe00::1]", "10.0.0.1"]),
        ("10.0.0.1", ["10.0.0.1:6443"], ["110.0.0.1"]),
        ("0.0.1", [], ["10.0.0.1"]),
        ("10.0.0.1:443", ["10.0.0.1"], ["10.0.0.1:6443"]),
        ("fd00:0::1,[fd00::2]:6443", ["[fd00::1]", "[fd00::2]:6443"], ["[fd00::2]"]),
        (" A.Example ,,", ["a.example", "B.a.example:1"], ["ba.example", "example"]),
        (".a.example", ["b.a.example"], ["a.example"]),
        ("*.a.example:6443", ["b.a.example:6443"], ["a.example:6443", "b.a.example"]),
        ("bücher.example", ["xn--bcher-kva.example"], []),
        (":443", [], ["a.example"]),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("no_proxy", no_proxy)
    assert [host for host in direct + proxied if Proxies().choose(URL(f"https://{host}"))] == proxied


def test_which_setting_counts(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://lower.example")
    assert Proxies().choose(URL("https://a.example")) == URL("http://proxy.example:3128")
    assert Proxies().choose(URL("http://a.example")) is None
    assert Proxies("socks5://own.example").choose(URL("https://localhost")) == URL("socks5://own.example")


def test_a_malformed_proxy_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:secret@proxy.example")
    with pytest.raises(ValueError, match="HTTPS_PROXY must be a URL") as caught:
        Proxies().choose(URL("https://a.example"))
    assert "secret" not in str(caught.value)
