"""A kopf operator with a scheduler inside. It answers questions about a pod in the pod's own annotations.

    kopf run --standalone --all-namespaces kopf_explainer.py
    kubectl annotate pod NAME example.com/explain=     # The answer comes in example.com/explanation.

It takes the pods with `schedulerName: kubesched`. It needs the roles of both, and must patch pods.
"""

import asyncio
import signal
from contextlib import AsyncExitStack

import kopf

from kubesched import Scheduler, SchedulerError

QUESTION, ANSWER = "example.com/explain", "example.com/explanation"


@kopf.on.startup(errors=kopf.ErrorsMode.PERMANENT)
async def start(memo, **_):
    memo.stack = AsyncExitStack()
    memo.scheduler = await memo.stack.enter_async_context(Scheduler())
    memo.watchdog = asyncio.create_task(stop_on_failure(memo.scheduler))


@kopf.on.cleanup()
async def stop(memo, **_):
    await memo.stack.aclose()
    await memo.watchdog


async def stop_on_failure(scheduler):
    try:
        await scheduler.wait()
    except SchedulerError:  # It has been logged. Exit, so that the pod is restarted.
        signal.raise_signal(signal.SIGTERM)


@kopf.on.event("pods", annotations={QUESTION: kopf.PRESENT})
async def answer(type, name, namespace, memo, patch, **_):
    if type != "DELETED":
        explanation = await memo.scheduler.explain(name, namespace)
        text = f"fits {explanation.node}" if explanation.node else explanation.message
        patch.metadata.annotations.update({QUESTION: None, ANSWER: text})
