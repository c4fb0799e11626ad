"""The Dockerfile without a container engine: its steps, in a folder, on the same version of Python."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support import binaries
from tests.support.builders import node, pod
from tests.support.deployment import ROOT
from tests.support.endpoints import Endpoints

pytestmark = [pytest.mark.extended, pytest.mark.timeout(900)]

# Stands in for a read-only root filesystem, as far as Python's own calls go.
READ_ONLY = """
import os, sys

def refuse_writes(event, arguments):
    opens = event == "open" and not isinstance(arguments[0], int) and arguments[0] != os.devnull
    if event == "os.mkdir" or (opens and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(30, "Read-only file system", arguments[0])

sys.addaudithook(refuse_writes)
"""


def build(root):
    """Carry out the instructions with `root` for `/`. Returns the image's environment and its command."""
    text = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    version = re.search(r"BASE=python:([\d.]+)-", text)[1]
    python = binaries.install(f"python-{version}", f"python={version}")
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    folder, environment, command, stage = root, {}, [], root.with_name("earlier-stage")
    for line in filter(None, re.sub(r"(?<=[ =])/(?=opt|src)", f"{root}/", text).splitlines()):
        instruction, _, rest = line.partition(" ")
        match instruction, rest.split():
            case "FROM", _:
                if root.exists():
                    root.rename(stage)
                environment = {"PATH": f"{python}{os.pathsep}{os.defpath}"}
            case "ENV", pairs:
                environment |= (pair.replace("$PATH", environment["PATH"]).split("=", 1) for pair in pairs)
            case "WORKDIR", [path]:
                (folder := root / path).mkdir(parents=True)
            case "COPY", ["--from=build", source, target]:
                shutil.copytree(source.replace(str(root), str(stage)), target, symlinks=True)
            case "COPY", [*sources, target]:
                for source in sources:
                    assert source in allowed, f".dockerignore leaves {source} out"
                    (folder / target).mkdir(exist_ok=True)
                    if (ROOT / source).is_dir():
                        junk = shutil.ignore_patterns("__pycache__")
                        shutil.copytree(ROOT / source, folder / target, ignore=junk, dirs_exist_ok=True)
                    else:
                        shutil.copy(ROOT / source, folder / target)
            case "RUN", _:
                subprocess.run(rest, shell=True, check=True, cwd=folder, env={**os.environ, **environment})
            case (("ENTRYPOINT" | "CMD"), _):
                command += json.loads(rest)
            case _:
                assert instruction in ("ARG", "EXPOSE", "USER"), f"this test cannot carry out {line}"
    shutil.rmtree(stage)
    return environment, command


async def test_the_entry_point_schedules_and_serves_without_writing(plane, admin, processes, tmp_path):
    environment, command = await asyncio.to_thread(build, tmp_path / "root")
    (tmp_path / "sitecustomize.py").write_text(READ_ONLY)
    isolated = [
        "env",
        "-i",
        f"PYTHONPATH={tmp_path}",
        *(f"{key}={value}" for key, value in environment.items()),
    ]
    writing = plane.start("writing", *isolated, "python", "-c", f"open('{tmp_path}/x', 'w')")
    assert await asyncio.to_thread(writing.wait) == 1
    assert "Read-only file system" in writing.log.read_text()

    endpoints = Endpoints()
    processes.append(process := plane.start_scheduler(*endpoints.flags, command=[*isolated, *command]))
    await endpoints.wait_for("/readyz")
    assert await admin.bound(await admin.create(node("a"), pod("web"))) == "a"
    for path in ("/metrics", "/debug/cache", "/debug/pprof/profile?seconds=1", "/debug/pprof/heap?seconds=1"):
        assert (await endpoints.get(path, plane.token)).status == 200
    process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(process.wait, 30) == 0
    assert "Traceback" not in process.log.read_text()
    shutil.rmtree(tmp_path / "root")
