"""An HTTP extender: licensed software runs only on licensed nodes, and cheap nodes come first.

python server.py 8888 &
kubesched run --config config.yaml

kube-scheduler can call it too. plugin.py makes the same decisions without a server.
"""

import sys

from aiohttp import web

LICENCE, COST = "example.com/licence", "example.com/cost"


def labels(manifest):
    return manifest["metadata"].get("labels") or {}


async def filter_nodes(request):
    body = await request.json()
    needed = labels(body["Pod"]).get(LICENCE)
    fitting, failed = [], {}
    for node in body["Nodes"]["items"]:
        if needed and labels(node).get(LICENCE) != needed:
            failed[node["metadata"]["name"]] = "node(s) lacked the licence"
        else:
            fitting.append(node)
    return web.json_response({"Nodes": {"items": fitting}, "FailedAndUnresolvableNodes": failed})


async def prioritize(request):
    scores = []
    for node in (await request.json())["Nodes"]["items"]:
        score = {"low": 10, "high": 0}.get(labels(node).get(COST), 5)  # An extender scores from 0 to 10.
        scores.append({"Host": node["metadata"]["name"], "Score": score})
    return web.json_response(scores)


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 28)  # Each request carries whole nodes.
    app.add_routes([web.post("/filter", filter_nodes), web.post("/prioritize", prioritize)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
