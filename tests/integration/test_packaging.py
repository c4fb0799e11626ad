"""Installs that work outside the checkout. They fetch the dependencies, so they run with `make test-all`."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

from tests.support.admin import eventually
from tests.support.builders import configuration, enabling, manifest, node, pod
from tests.support.examples import EXAMPLES, ROOT, blocks, confined

pytestmark = pytest.mark.extended

TYPED = """
import importlib.resources as resources, sys
for package in ("kubesched", "kubesched_plugins"):
    assert resources.files(package).joinpath("py.typed").is_file()
    assert str(resources.files(package)).startswith(sys.prefix)
from kubesched.service.page._document import empty_page
assert "<style>:root" in empty_page().text
"""


class Installation:
    """A folder with a virtual environment of its own."""

    def __init__(self, folder, *requirements):
        self.folder, self.bin = folder, folder / "venv" / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.install(*requirements)

    def install(self, *arguments):
        self.run("pip", "install", "--quiet", "--no-compile", *arguments)

    def run(self, program, *arguments, status=0):
        command = [self.bin / program, *arguments]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def check(self):
        self.run("python", "-c", TYPED)
        output = self.run("kubesched", "explain", "web-1", "-f", EXAMPLES / "cluster.yaml")
        assert "default/web-1 goes to east-1" in output
        assert self.run("kubectl-sched", "--help").startswith("usage: kubectl sched")
        assert self.run("kubectl_complete-sched", "exp").startswith("explain")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = folder.glob("*.whl")
    return Installation(folder, wheel, *(f"{tool}=={version(tool)}" for tool in ("mypy", "pytest")))


def test_from_the_wheel(installed):
    installed.check()


def test_from_git(tmp_path):
    Installation(tmp_path, f"git+{ROOT.as_uri()}").check()


@pytest.mark.parametrize(("command", "status"), [("explain", 0), ("simulate", 1)])
def test_a_plugin_file(installed, command, status):
    cluster = [node("spot", labels={"spot": "true"}), pod("db", labels={"tier": "db"})]
    (installed.folder / "spot.yaml").write_text(yaml.safe_dump_all(cluster))
    (installed.folder / "rules.py").write_text(blocks("writing-plugins.md")[0])
    output = installed.run("kubesched", command, "--plugin", "rules.py", "-f", "spot.yaml", status=status)
    assert "databases stay off spot nodes" in output


def test_a_plugin_package_and_its_test(installed, tmp_path):
    installed.install(shutil.copytree(EXAMPLES / "plugin-package", tmp_path / "package"))
    cluster = [node("theirs", labels={"example.com/team": "search"}), pod("web")]
    (installed.folder / "teams.yaml").write_text(yaml.safe_dump_all(cluster))
    (installed.folder / "config.yaml").write_text(json.dumps(configuration(profiles=[enabling("SameTeam")])))
    output = installed.run("kubesched", "explain", "--config", "config.yaml", "-f", "teams.yaml")
    assert "node(s) belonged to another team" in output
    test = shutil.copy(EXAMPLES / "plugin-package/test_same_team.py", installed.folder)
    assert "1 passed" in installed.run("pytest", test)


async def test_an_embedded_scheduler(installed, plane, admin, processes):
    (program := installed.folder / "host.py").write_text(blocks("embedding.md")[0])
    await admin.delete(manifest("coordination.k8s.io/v1", "Lease", "kubesched", "kube-system"))
    processes.append(host := plane.start("host", *confined(plane), installed.bin / "python", "-u", program))
    assert await admin.bound(await admin.create(node("a"), pod("web", schedulerName="kubesched"))) == "a"
    await eventually(lambda: "default/web runs on a" in host.log.read_text())


def test_typed_plugins_pass_mypy_and_a_mistake_does_not(installed):
    sources = [each for each in EXAMPLES.glob("plugins/*.py") if each.name != "rules.py"]
    sources += [EXAMPLES / "extender/plugin.py", EXAMPLES / "operators/zone_labeller.py"]
    installed.run("mypy", "--strict", *(shutil.copy(each, installed.folder) for each in sources))
    wrong = (EXAMPLES / "extender/plugin.py").read_text().replace("pod.labels", "pod.lables")
    (installed.folder / "wrong.py").write_text(wrong)
    assert '"Pod" has no attribute "lables"' in installed.run("mypy", "--strict", "wrong.py", status=1)
