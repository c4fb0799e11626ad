"""Headless Chromium, through the few WebDriver commands that the tests need."""

import asyncio
import base64
import os
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.support.admin import eventually
from tests.support.controlplane import free_port

TAB, ENTER, RIGHT, END = "\ue004", "\ue007", "\ue014", "\ue010"
_FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars",
    "--disable-lcd-text", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip


class Browser:
    def __init__(self, client, session):
        self._client, self._session = client, session

    async def open(self, url):
        await self._command("url", url=url)

    async def reload(self):
        await self._command("refresh")

    async def back(self):
        await self._command("back")

    async def point_at(self, selector):
        origin = await self._command("element", using="css selector", value=selector)
        move = {"type": "pointerMove", "origin": origin, "x": 0, "y": 0}
        await self._command("actions", actions=[{"type": "pointer", "id": "mouse", "actions": [move]}])

    async def run(self, script, *arguments):
        return await self._command("execute/sync", script=script, args=arguments)

    async def texts(self, selector):
        """Of the matching elements that are displayed."""
        found = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"
        return await self.run(f"return {found}.map(each => each.textContent)", selector)

    async def wait_for(self, selector, text=""):
        async def shown():
            return [each for each in await self.texts(selector) if text in each]

        try:
            return await eventually(shown, 30)
        except AssertionError:
            raise AssertionError(f"no {selector} with {text!r}: {await self.texts(selector)}") from None

    async def click(self, selector):
        await self.run("document.querySelector(arguments[0]).scrollIntoView({block: 'nearest'})", selector)
        await self._command(f"element/{await self._element(selector)}/click")

    async def type(self, selector, text):
        element = await self._element(selector)
        await self._command(f"element/{element}/clear")
        await self._command(f"element/{element}/value", text=text)

    async def press(self, *keys):
        strokes = [{"type": motion, "value": key} for key in keys for motion in ("keyDown", "keyUp")]
        await self._command("actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    async def look(self, width, height, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self._command("goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=size)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        await self._command("goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params=media)

    async def screenshot(self):
        reply = await self._command("goog/cdp/execute", cmd="Page.captureScreenshot", params={})
        return base64.b64decode(reply["data"])

    async def complaints(self):
        """Script errors, policy violations and failed requests since the last call."""
        return [entry["message"] for entry in await self._command("se/log", type="browser")]

    async def _element(self, selector):
        (element,) = (await self._command("element", using="css selector", value=selector)).values()
        return element

    async def _command(self, path, **body):
        return await _post(self._client, f"/session/{self._session}/{path}", body)


@asynccontextmanager
async def chromium():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "this needs chromium and chromedriver on PATH"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # It refuses to start otherwise.
    capabilities = {
        "acceptInsecureCerts": True,
        "goog:loggingPrefs": {"browser": "WARNING"},
        "goog:chromeOptions": {"binary": programs[0], "args": [*_FLAGS, *as_root]},
    }
    port = free_port()
    driver = await asyncio.create_subprocess_exec(programs[1], f"--port={port}", stdout=subprocess.DEVNULL)
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:

            async def started():
                with suppress(aiohttp.ClientConnectorError):
                    return await _post(client, "/session", {"capabilities": {"alwaysMatch": capabilities}})

            session = (await eventually(started))["sessionId"]
            try:
                yield Browser(client, session)
            finally:
                (await client.delete(f"/session/{session}")).release()
    finally:
        driver.terminate()
        await driver.wait()


async def _post(client, path, body):
    async with client.post(path, json=body) as reply:
        value = (await reply.json())["value"]
        assert reply.ok, value["message"]
        return value
