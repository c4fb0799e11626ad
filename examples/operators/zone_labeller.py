"""A plain asyncio operator: it schedules pods, and labels each with the zone that it landed in.

    python zone_labeller.py

It takes the pods with `schedulerName: kubesched`. Beyond a scheduler's role it must get nodes and patch pods.
"""

import asyncio
import logging
import signal
from contextlib import suppress

import aiohttp
from kubernetes_asyncio import client, config

from kubesched import Pod, Scheduler

ZONE = "topology.kubernetes.io/zone"
logger = logging.getLogger("zone-labeller")


async def label(core: client.CoreV1Api, pod: Pod, node_name: str) -> None:
    try:
        async with asyncio.timeout(10):
            node = await core.read_node(node_name)
            if zone := (node.metadata.labels or {}).get(ZONE):
                await core.patch_namespaced_pod(
                    pod.name, pod.namespace, {"metadata": {"labels": {ZONE: zone}}}
                )
    except (client.ApiException, aiohttp.ClientError, TimeoutError) as error:
        logger.warning("Cannot label %s: %r", pod.key, error)


async def operate() -> None:
    try:
        config.load_incluster_config()
    except config.ConfigException:
        await config.load_kube_config()
    async with client.ApiClient() as api:
        scheduler = Scheduler(api_client=api)
        decisions = scheduler.decisions()
        async with scheduler:
            async for outcome in decisions:  # It raises if the scheduler fails.
                if outcome.node:
                    await label(client.CoreV1Api(api), outcome.pod, outcome.node)
                else:
                    logger.info("%s waits: %s", outcome.pod.key, outcome.message)


async def main() -> None:
    # Signals and logging are the host's. Cancelled, the scheduler winds down and gives up its Lease.
    logging.basicConfig(level=logging.INFO)
    task = asyncio.create_task(operate())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


if __name__ == "__main__":
    asyncio.run(main())
