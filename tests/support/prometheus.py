"""A real Prometheus on loopback."""

import json
from urllib.parse import urlencode

from tests.support import binaries
from tests.support.endpoints import Endpoints


class Prometheus(Endpoints):
    def __init__(self):
        super().__init__("http")

    def start(self, plane, folder, settings):
        (folder / "prometheus.yaml").write_text(json.dumps(settings))
        return plane.start(
            "prometheus", binaries.install("prometheus", "prometheus") / "prometheus",
            f"--config.file={folder / 'prometheus.yaml'}", f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )  # fmt: skip

    async def series(self, expression):
        """Each one's labels and present value."""
        reply = await self.get(f"/api/v1/query?{urlencode({'query': expression})}")
        assert reply.status == 200, f"{expression}: {reply.text}"
        return [(each["metric"], float(each["value"][1])) for each in reply.json()["data"]["result"]]

    async def values(self, expression):
        return [value for _, value in await self.series(expression)]
