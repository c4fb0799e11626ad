"""Configuration files for tests, and the commands that read them."""

import argparse
import contextlib
import io
import json

import yaml

from kubesched.cli._main import main
from kubesched.cli.run._config_flags import add_config_flags
from kubesched.cli.run._ignored_flags import add_ignored_flags
from kubesched.cli.run._startup import run_settings


def versioned(version, text=""):
    return f"apiVersion: kubescheduler.config.k8s.io/{version}\nkind: KubeSchedulerConfiguration\n{text}"


def policy(predicates=(), priorities=(), **fields):
    """Entries are names, (name, weight) pairs or mappings. None leaves a list out."""

    def entry(given):
        if isinstance(given, tuple):
            return {"name": given[0], "weight": given[1]}
        return {"name": given} if isinstance(given, str) else given

    lists = {"predicates": predicates, "priorities": priorities}
    fields |= {key: [*map(entry, entries)] for key, entries in lists.items() if entries is not None}
    return json.dumps({"kind": "Policy", "apiVersion": "v1", **fields}, indent=2)


def custom(kind, weight=None, **argument):
    """A predicate or a priority with an argument."""
    return {"name": "Custom", "argument": {kind: argument}, **({"weight": weight} if weight else {})}


def profiles(*entries):
    return yaml.safe_dump({"profiles": list(entries)})


def saved(folder, text, name="config.yaml"):
    path = folder / name
    path.write_text(text)
    return path


def kubesched(*arguments):
    """The exit status, and what was printed to stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*map(str, arguments)])
    return status, out.getvalue(), err.getvalue()


def shown(path, *flags):
    """`config show` for one profile: the plugins by extension point, and the arguments by plugin."""
    status, out, err = kubesched("config", "show", path, *flags)
    assert status == 0, err
    points, _, arguments = out.split("\n\n")[0].partition("  Arguments\n")
    return (
        {
            point: names.split(", ")
            for point, names in (line.split(None, 1) for line in points.splitlines()[1:])
        },
        {name: json.loads(args) for name, args in (line.split(None, 1) for line in arguments.splitlines())},
    )


def parse_flags(*flags):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add_config_flags(parser)
    add_ignored_flags(parser)
    return parser.parse_args([*map(str, flags)])


async def settings(*flags):
    """What `kubesched run` makes of these flags."""
    return await run_settings(parse_flags(*flags))
