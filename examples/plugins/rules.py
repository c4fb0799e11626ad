from kubesched import Plugin, Status


class NoSpot(Plugin):
    def filter(self, state, pod, node):
        if pod.labels.get("tier") == "db" and node.labels.get("spot") == "true":
            return Status.unschedulable("databases stay off spot nodes")
        return None
