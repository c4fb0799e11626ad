"""The examples and the docs' code, as tests reach them."""

import os
import re
from pathlib import Path

from kubesched.cli._plugin_files import load_plugins

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def example_plugin(path):
    (plugin,) = load_plugins(str(EXAMPLES / path))
    return plugin


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.M | re.S)


def confined(plane):
    """The start of a command that can find no cluster but this one."""
    return "env", "-i", f"PATH={os.defpath}", f"HOME={plane.folder}", f"KUBECONFIG={plane.kubeconfig}"
