"""The page in Chromium: as a file, and from `kubesched run` with the real API server judging tokens."""

import asyncio
import re
import shlex

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from kubesched import Plugin, Scheduler, Status
from kubesched.service.page._document import page_file
from tests.support.browser import END, ENTER, RIGHT, TAB, chromium
from tests.support.builders import node, pod, workload
from tests.support.deployment import ROOT, kubectl
from tests.support.endpoints import Endpoints, served
from tests.support.in_process import run_command
from tests.support.policy_objects import quota
from tests.support.rig import scheduling

pytestmark = pytest.mark.extended
MARKUP = '</script><img src=x onerror="document.title=1"><!--'


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
def simulated(browser, tmp_path):
    async def simulated(*manifests, **options):
        async with scheduling(*manifests, **options) as rig:
            await rig.box.settle()
            (tmp_path / "page.html").write_text(await page_file(rig.engine), encoding="utf-8")
        await browser.open((tmp_path / "page.html").as_uri())

    return simulated


async def test_the_file_shows_filters_and_follows_the_keyboard(browser, simulated):
    nodes = (
        node("e-10", "8", zone="east"),
        node("e-9", zone="east"),
        node("w", zone="west", unschedulable=True),
    )
    await simulated(*nodes, pod("old", "5", on="e-9"), pod("web", "2"), pod("big-0", "9"), pod("big-1", "9"))
    assert await browser.texts("#queues dd") == ["0", "0", "2", "0", "0"]
    assert await browser.texts("#zones h3") == ["east 2 nodes", "west 0 nodes, and 1 cordoned"]
    classes = await browser.run(
        "return [...document.querySelectorAll('.cells i')].map(each => each.className)"
    )
    assert classes == ["over", "fill-1", "fill-0 cordoned"]
    (group,) = await browser.texts("#pending summary")
    assert group.startswith("2 pods")
    assert "2 Insufficient cpu" in group

    await browser.press(TAB, TAB, TAB, RIGHT)
    assert (await browser.texts("#node"))[0].startswith("e-10 · cpu 2 of 8 · memory 0 of 16Gi")
    await browser.type("#search", "BIG-1 cpu")
    assert await browser.texts("#pending strong") == ["1 pod"]
    assert await browser.texts("#decisions .route") == ["default/big-1"]
    await browser.type("#search", "west")
    assert await browser.texts("#zones h3") == ["west 0 nodes, and 1 cordoned"]
    assert await browser.complaints() == []


async def test_a_report_opens_with_the_verdict_and_leaves_cordoned_nodes_out(browser, tmp_path):
    objects = [
        node("a", zone="z"),
        node("b", zone="z", unschedulable=True),
        pod("old", "2", on="a", status={"phase": "Running"}),
    ]
    objects += [quota({"pods": "1"}), workload("Deployment", "web")]
    (tmp_path / "f").write_text(yaml.safe_dump_all(objects))
    await asyncio.to_thread(run_command, "simulate", "-f", tmp_path / "f", "--html", tmp_path / "page.html")
    await browser.open((tmp_path / "page.html").as_uri())
    assert (await browser.texts("main h2"))[0] == "Verdict: Does not fit."
    assert (await browser.texts("#verdict p"))[0].startswith(
        "quota Deployment default/web: 1 pod would be refused"
    )
    assert "see the verdict" in (await browser.texts("#pending"))[0]
    assert (await browser.texts("#zones p"))[0].startswith("cpu 50%")
    assert await browser.complaints() == []


async def test_score_bars_are_as_long_as_the_scores(browser, simulated):
    await simulated(node("a", "8"), node("b"), pod("web", "2"))
    widths = await browser.run(
        "return [...document.querySelectorAll('.bar i')].map(each => each.offsetWidth)"
    )
    await browser.click("#decisions summary")
    assert await browser.wait_for("thead .name") == ["a", "b"]
    scores = [int(each) for each in await browser.texts("tbody td:nth-of-type(1)") if each != "0"]
    assert [each / sum(widths) for each in widths] == pytest.approx(
        [each / sum(scores) for each in scores], abs=0.02
    )
    assert (await browser.texts("tfoot td"))[0] == str(sum(scores))


async def test_text_stays_text_and_within_a_narrow_window(browser, simulated):
    class Quoting(Plugin):
        def filter(self, state, pod, node):
            return Status.unschedulable(MARKUP + "x" * 300) if pod.name == "refused" else None

    nodes = node(MARKUP, zone=MARKUP, allocatable={f"a/{MARKUP}": "1"}), node("n" * 253, zone="__proto__")
    await simulated(*nodes, pod("refused"), pod("p" * 253), pod(MARKUP), plugins=[Quoting])
    await browser.look(360, 800, "dark")
    await browser.run("document.querySelectorAll('details').forEach(each => each.open = true)")
    await browser.click("#zones > :last-child i")
    for place in ("#zones h3", "#node", "#pending summary", "#decisions .route", "#decisions thead"):
        await browser.wait_for(place, MARKUP)
    assert await browser.run("return [document.title, document.images.length]") == ["kubesched", 0]
    assert await browser.run("return document.documentElement.scrollWidth") == 360
    assert await browser.complaints() == []


async def test_five_thousand_nodes(browser, simulated):
    await simulated(*(node(f"n-{n}", zone=f"z{n % 3}") for n in range(5000)))
    assert await browser.run("return document.querySelectorAll('.cells i').length") == 5000
    await browser.press(TAB, TAB, TAB, END)
    await browser.wait_for("#node", "n-999 ")


async def test_it_refreshes_but_not_under_the_readers_hands(browser):
    async with scheduling(node("a"), pod("first")) as rig:
        async with served(rig.engine, rig.cluster) as endpoints:
            await browser.open(f"{endpoints.url}/debug/page")
            await browser.wait_for("#decisions", "default/first")
            await browser.click("#decisions summary")
            await rig.put(node("b"), pod("second"))
            await browser.wait_for("#about", "2 nodes")
            assert await browser.texts("#decisions .route") == ["default/first → a"]
            await browser.click("#decisions summary")
            await browser.wait_for("#decisions", "default/second")
        await browser.wait_for("#trouble", "Cannot reach the scheduler")


async def test_an_embedded_scheduler_serves_it_under_its_prefix(plane, admin, browser):
    app = web.Application()
    scheduler = Scheduler(kubeconfig=plane.kubeconfig, leader_elect=False, app=app, debug_routes=True)
    async with scheduler, TestServer(app, host="127.0.0.1") as server:
        await admin.create(node("a"), pod("web", schedulerName="kubesched"))
        await browser.open(str(server.make_url("/kubesched/debug/page")))
        await browser.wait_for("#decisions .route", "default/web → a")
        assert await browser.complaints() == []


async def test_signing_in_as_the_manual_says(plane, admin, processes, browser):
    endpoints = Endpoints()
    forgetful = (f"--authorization-webhook-cache-{each}-ttl=1ms" for each in ("authorized", "unauthorized"))
    processes.append(scheduler := plane.start_scheduler(*endpoints.flags, *forgetful, "-v=10"))
    manual = (ROOT / "docs/operations.md").read_text()
    account, *grants, sign = map(shlex.split, re.findall(r"(?m)^kubectl (create .*viewer.*)", manual))
    kubectl(plane, *account)
    token = kubectl(plane, *sign).strip()
    await admin.bound(await admin.create(node("private-node"), pod("private-pod")))

    await browser.open(f"{endpoints.url}/debug/page")
    await browser.wait_for("#sign-in")
    for wrong, complaint in (("é", "not a token"), ("wrong", "not valid"), (token, "cannot get path")):
        await browser.type("#token", wrong + ENTER)
        await browser.wait_for("#trouble", complaint)
        assert "private-" not in await browser.run("return document.documentElement.outerHTML")

    for command in grants:
        kubectl(plane, *command)
    await endpoints.wait_for("/debug/page", token=token)
    await browser.type("#token", token + ENTER)
    await browser.wait_for("#decisions .route", "default/private-pod → private-node")
    traces = "return [location.href, document.cookie, localStorage.length + sessionStorage.length]"
    assert await browser.run(traces) == [f"{endpoints.url}/debug/page", "", 0]
    assert token not in scheduler.log.read_text()

    kubectl(plane, "delete", *grants[-1][1:3])
    await browser.wait_for("#sign-in")
    assert await browser.texts("main") == []
