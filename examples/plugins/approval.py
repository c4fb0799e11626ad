"""A pod labelled `example.com/needs-approval` holds its place on a node until someone decides:

    kubectl annotate pod NAME example.com/approved=yes      (or no)

Whoever may edit the pod can approve it, so guard the label and the annotation with an admission policy.
`kubesched explain` runs no Permit plugin: it shows where the pod would go once approved.
"""

import asyncio

from kubesched import CycleState, Duration, Plugin, Pod, Settings, Status, WakeOn

NEEDED = "example.com/needs-approval"
ANSWER = "example.com/approved"
DENIED = "approval was denied"


class Approval(Plugin):
    class Args(Settings):
        hold: Duration = 600
        """After this long the pod gives up its place. It can still be approved later."""

    args: Args
    watches = (Pod,)

    def permit(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        answer = pod.annotations.get(ANSWER)
        if NEEDED not in pod.labels or answer == "yes":
            return None
        if answer == "no":
            return Status.unresolvable(DENIED)
        self.handle.record_event(pod, "AwaitingApproval", f"Set {ANSWER}=yes to run it on {node_name}")
        return Status.wait(self.args.hold)

    def wake_on(self) -> list[WakeOn]:
        return []  # Only a change to the pod itself can help, and that always wakes it.

    def start(self) -> None:
        self._task = asyncio.create_task(self._pass_on_answers())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _pass_on_answers(self) -> None:
        while True:
            await asyncio.sleep(1)
            for waiting in list(self.handle.waiting_pods.values()):
                pod = self.handle.store(Pod).get(waiting.pod.name, waiting.pod.namespace)
                if pod and self.name in waiting.pending_plugins:
                    match pod.annotations.get(ANSWER):
                        case "yes":
                            waiting.allow(self.name)
                        case "no":
                            waiting.reject(self.name, DENIED)
