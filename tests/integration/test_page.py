"""The page in Chromium: as a file, and from `kubesched run` and `kubesched ui` on the real API server."""

import asyncio
import re
import shlex

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from kubesched import Plugin, Scheduler, Status
from kubesched.service.page._document import page_file
from tests.support.admin import eventually
from tests.support.batch import batch, gpu_nodes, job, queue
from tests.support.browser import END, ENTER, RIGHT, TAB, chromium
from tests.support.builders import manifest, node, pod, workload
from tests.support.controlplane import stop
from tests.support.deployment import ROOT, kubectl
from tests.support.endpoints import Endpoints, served
from tests.support.in_process import run_command
from tests.support.policy_objects import quota
from tests.support.proxy import FaultyProxy, status
from tests.support.rig import scheduling
from tests.support.ui import Ui, reader

pytestmark = pytest.mark.extended
MARKUP = '</script><img src=x onerror="document.title=1"><!--'
MARKUP_SHOWN = "return document.documentElement.outerHTML"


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
    assert await browser.texts("#zones h3") == ["east 2 nodes", "west 0 nodes + 1 cordoned"]
    classes = await browser.run(
        "return [...document.querySelectorAll('.cells i')].map(each => each.className)"
    )
    assert classes == ["over", "fill-1", "fill-0 cordoned"]
    (group,) = await browser.texts("#pending .row")
    assert group.startswith("2 pods")
    assert "Insufficient cpu on 2 nodes" in group

    await browser.run("document.getElementById('resource').focus()")
    await browser.press(TAB, RIGHT)
    assert (await browser.texts("#pointed-at"))[0].startswith("e-10 · cpu 2 of 8 · memory 0 of 16Gi")
    await browser.press(ENTER)
    assert await browser.wait_for("#node .row a") == ["default/web"]
    await browser.type("#search", "BIG-1 cpu")
    await browser.wait_for("#pending strong", "1 pod")
    assert await browser.texts("#decisions .route") == ["default/big-1"]
    await browser.type("#search", "west" + ENTER)
    assert await browser.texts("#zones h3") == ["west 0 nodes + 1 cordoned"]
    await browser.type("#search", "old" + ENTER)
    await browser.wait_for("#pod", "It is on e-9")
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
    await browser.click("#decisions .summary")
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
    await browser.click("#decisions .summary:has(.bar)")
    await browser.click("#zones > :last-child i")
    await browser.click("#pending a.end")
    await browser.reload()
    for place in ("#zones h3", "#node", "#pending .row", "#pod", "#decisions .route", "#decisions .key"):
        await browser.wait_for(place, MARKUP)
    assert await browser.run("return [document.title, document.images.length]") == ["kubesched", 0]
    assert await browser.run("return document.documentElement.scrollWidth") == 360
    assert await browser.complaints() == []


async def test_five_thousand_nodes(browser, simulated):
    await simulated(*(node(f"n-{n}", zone=f"z{n % 3}") for n in range(5000)))
    assert await browser.run("return document.querySelectorAll('.cells i').length") == 5000
    await browser.run("document.getElementById('resource').focus()")
    await browser.press(TAB, END)
    await browser.wait_for("#pointed-at", "n-999 ")


async def test_a_tie_a_long_cause_and_the_scores_can_be_read_on_a_phone(browser, simulated):
    names = [f"gke-production-europe-west4-pool-1-8f3a92c1-x{n}" for n in range(5)]
    taints = [{"key": "a", "effect": "NoSchedule"}]
    others = [node("c", unschedulable=True), node("t", taints=taints)]
    await simulated(*map(node, names), *others, pod("big", "9"), pod("web"))
    await browser.look(390, 844)
    assert (await browser.texts(".summary .cause"))[0].startswith("Insufficient cpu on 5 nodes")
    assert await browser.texts(".summary .tie") == ["tie"]
    await browser.click("#decisions .summary")
    await browser.wait_for("#open-decision", "A tie.")
    assert {*await browser.texts(".key .name")} < {*names}
    misfits = """return [...document.querySelectorAll('.scores :is(th, td)')]
        .filter(each => each.getBoundingClientRect().right > 390 || each.scrollWidth > each.clientWidth
            || each.offsetHeight > 50).length"""
    assert (len(await browser.texts(".scores tfoot td")), await browser.run(misfits)) == (4, 0)


async def test_queues_waiting_gangs_and_held_nodes(browser):
    in_team = {"group": {"queue": "team"}}
    objects = *gpu_nodes("abc"), queue("team"), *job("old", ["a", "b"], **in_team), *job("big", 3, **in_team)
    async with batch(*objects) as rig, served(rig.engine, rig.cluster) as endpoints:
        await browser.look(390, 844)
        await browser.open(f"{endpoints.url}/debug/page#node=c")
        assert "0.67" in (await browser.wait_for("#shares tr", "team"))[0]
        await browser.wait_for("#gangs", "only 1 of 3 needed pods fit")
        assert await browser.texts("#holds a") == ["a", "b", "c"]
        assert len(await browser.texts(".cells .held")) == 3
        await browser.wait_for("#node", "held for PodGroup default/big")
        await browser.click("#gangs a.end")
        await browser.wait_for(".explanation", "Its queue, team")
        await asyncio.sleep(0.3)  # For the browser to adjust its scrolling.
        assert (
            0 < await browser.run("return document.getElementById('pod').getBoundingClientRect().top") < 200
        )
        assert await browser.complaints() == []


@pytest.fixture
async def live(plane, admin, processes, browser):
    """Starts `kubesched run`, and signs in at an address."""

    async def live(view="", *flags, **fields):
        endpoints = Endpoints()
        processes.append(scheduler := plane.start_scheduler(*endpoints.flags, *flags, **fields))
        await endpoints.wait_for("/readyz")
        await browser.open(f"{endpoints.url}/debug/page{view}")
        await sign_in(browser, plane)
        return scheduler

    return live


async def sign_in(browser, plane):
    await browser.wait_for("#sign-in")
    await browser.type("#token", plane.token + ENTER)
    await browser.wait_for("#about")


async def test_a_pending_pod_is_explained_until_it_is_bound(plane, admin, browser, live):
    await admin.create(node("a"), spare := node("b", "16", unschedulable=True), big := pod("big", "9"))
    await live()
    await admin.refusal(big)
    await browser.wait_for("#pending a.end")
    await browser.click("#pending a.end")
    await browser.wait_for(".fixes li", "uncordon b")
    await browser.wait_for(".causes", "cordoned")
    await browser.click("#decisions .summary")
    await browser.click(".cells i:first-child")
    await browser.point_at(".cells i:last-child")
    assert await browser.texts("#node h3") == ["a"]

    await browser.reload()
    await sign_in(browser, plane)
    await browser.wait_for(".fixes li", "uncordon b")
    await browser.wait_for("#open-decision", "Insufficient cpu")
    assert await browser.texts("#node h3") == ["a"]

    await admin.patch(spare, {"spec": {"unschedulable": False}})
    await browser.wait_for("#open-decision", "has since been bound to b")
    await browser.wait_for("#pod", "It is on b")
    assert await browser.texts("#decisions .badge") == ["was unschedulable"]
    assert await browser.texts(".fixes") == []
    await browser.click("#held a")
    await browser.wait_for("#decisions .route", "default/big → b")
    await browser.back()
    await browser.wait_for("#open-decision", "has since been bound to b")


async def test_a_search_finds_any_pod(admin, browser, live):
    await admin.create(*(node(name, "64", "512Gi") for name in "abc"), pod("web-early", on="a"))
    await live()
    await admin.bound(await admin.create(pod("web")))
    await admin.bound(await admin.create(*(pod(f"a-web-{n}", "1m") for n in range(200))))
    await admin.create(pod("web-theirs", schedulerName="other"))
    await browser.type("#search", "web" + ENTER)
    await browser.wait_for("#pod", "Last decision")
    assert (await browser.texts("#found .row > a"))[:3] == [
        f"default/web{it}" for it in ("", "-theirs", "-early")
    ]
    for name, state in (("web-theirs", "left to the scheduler other"), ("web-early", "It is on a")):
        await browser.type("#search", name + ENTER)
        await browser.wait_for("#pod", state)
        await browser.wait_for("#pod", "No decision about this pod is on record")
    await browser.click("#pod [data-changes*=now]")
    await browser.wait_for(".explanation", "it would fit 3 of 3 nodes")


async def test_old_data_never_looks_live(plane, admin, browser, live):
    lease = {"holderIdentity": "leader-0_1234", "leaseDurationSeconds": 3600}
    await admin.create(node("a"), manifest("coordination.k8s.io/v1", "Lease", "old", "default", spec=lease))
    election = {"leaderElect": True, "resourceNamespace": "default", "resourceName": "old"}
    ttls = ("authentication-token-webhook-cache", "authorization-webhook-cache-authorized")
    async with FaultyProxy(plane) as proxy:
        flags = (f"--{each}-ttl=1ms" for each in ttls)
        scheduler = await live("", *flags, kubeconfig=proxy.kubeconfig, leaderElection=election)
        await browser.wait_for("#notes", "The leader is leader-0,")
        await browser.wait_for("#age", "Updated")
        await browser.click("#pause")
        await browser.wait_for(".stale #age", "Paused")
        await browser.click("#pause")

        down = lambda: web.json_response(status(503), status=503)  # noqa: E731
        proxy.intercept = lambda request: down() if request.method == "GET" else None
        await browser.wait_for("#trouble", "The scheduler is running, but cannot follow the API server")
        proxy.intercept = lambda request: down()
        await browser.wait_for("#trouble", "The scheduler answers, but the API server")
        proxy.intercept = lambda request: None
        await browser.wait_for("body:not(.stale) #age", "Updated")
        stop(scheduler)
    await browser.wait_for("#trouble", "Cannot reach the scheduler")
    await browser.type("#search", "a")
    await browser.wait_for("#found", "No answer")
    assert "Cannot reach the scheduler" in (await browser.texts("#trouble"))[0]
    assert (await browser.texts(".stale #age"))[0].startswith("Not live: data from ")
    assert await browser.texts("#role") == ["was standing by"]


async def test_ui_beside_kube_scheduler(plane, admin, processes, browser, tmp_path):
    await admin.create(node("a"), big := pod("big", "9"))
    processes.append(plane.start_scheduler(command=[plane.bin / "kube-scheduler"]))
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o700)
    ui = Ui(plane, f"--kubeconfig={await reader(plane, admin, 'reader', ['*'])}", browser=opener)
    processes.append(ui.process)
    await ui.started()
    await admin.refusal(big)

    await browser.open(shared := f"{ui.url}/debug/page#pod=default/big")
    await browser.wait_for("#no-secret")
    assert "default/big" not in await browser.run(MARKUP_SHOWN)
    await browser.open(
        await eventually(lambda: (it := tmp_path / "opened").exists() and it.read_text().strip())
    )
    await browser.wait_for("#pending", "Insufficient cpu on 1 node")
    await browser.click("#pending a.end")
    await browser.wait_for(".fixes", "lower the CPU request to 4")
    assert await browser.run("return [location.href, document.cookie]") == [shared, ""]
    assert ui.secret not in await browser.run(MARKUP_SHOWN)

    await browser.open(f"{ui.url}/debug/page?secret=outdated")
    await browser.wait_for("#about", "1 node")
    await browser.open(shared)
    await browser.reload()
    await browser.wait_for(".fixes", "lower the CPU request to 4")
    await admin.create(pod("web"))
    await browser.wait_for("#decisions .route", "default/web → a")
    stop(ui.process)
    await browser.wait_for("#trouble", "Cannot reach kubesched ui")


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
    manual = (ROOT / "docs/page.md").read_text()
    account, *grants, sign = map(shlex.split, re.findall(r"(?m)^kubectl (create .*viewer.*)", manual))
    kubectl(plane, *account)
    token = kubectl(plane, *sign).strip()
    await admin.bound(await admin.create(node("private-node"), pod("private-pod")))

    await browser.open(address := f"{endpoints.url}/debug/page#node=private-node")
    await browser.wait_for("#sign-in")
    for wrong, complaint in (("é", "not a token"), ("wrong", "not valid"), (token, "cannot get path")):
        await browser.type("#token", wrong + ENTER)
        await browser.wait_for("#trouble", complaint)
        assert "private-" not in await browser.run(MARKUP_SHOWN)

    for command in grants:
        kubectl(plane, *command)
    await endpoints.wait_for("/debug/page", token=token)
    await browser.type("#token", token + ENTER)
    await browser.wait_for("#decisions .route", "default/private-pod → private-node")
    await browser.wait_for("#node", "default/private-pod")
    traces = "return [location.href, document.cookie, localStorage.length + sessionStorage.length]"
    assert await browser.run(traces) == [address, "", 0]
    assert token not in scheduler.log.read_text()

    kubectl(plane, "delete", *grants[-1][1:3])
    await browser.wait_for("#sign-in")
    assert await browser.texts("main") == []
    assert "private-" not in await browser.run(MARKUP_SHOWN)
