"""Seeded random clusters that use every storage feature, with pods to ask about."""

import random

from tests.support import storage
from tests.support.builders import HOST, ZONE, node, priority_class
from tests.support.storage import DRIVER, affinity, requires

BETA_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONES = ("us-west1-a", "us-west1-b", "us-west1-c")
PLUGINS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
DRIVER_ZONES = (
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
    "topology.disk.csi.azure.com/zone",
)


class StorageCluster:
    """`objects` and `probes` are manifests. Where kube-scheduler would choose by chance, there is no tie."""

    def __init__(self, seed, probes=40):
        self.rng = rng = random.Random(seed)
        self.nodes = [f"n{n}" for n in range(rng.randint(3, 6))]
        self.objects = [priority_class(name, value) for name, value in (("low", 1), ("mid", 5), ("high", 9))]
        self._plugin = list(PLUGINS)[seed % len(PLUGINS)]
        self._bound, self._count = [], 0
        self._add_nodes()
        self._add_classes()
        for size in rng.sample(range(1, 60), rng.randint(4, 24)):
            self.objects.append(self.free_volume(size))
        for name in self.nodes:
            for priority in rng.sample(("low", "mid", "high"), rng.randint(0, 3)):
                sources = self._sources(self._held)
                self.objects.append(storage.user(self._name(), *sources, on=name, priorityClassName=priority))
            for each in rng.sample(self._bound, min(len(self._bound), rng.randint(0, 2))):
                self.objects.append(storage.attachment(f"pv-{each}", name))
        self.probes = [
            storage.user(
                f"probe-{n}", *self._sources(self._asked), **self._maybe(0.5, priorityClassName="high")
            )
            for n in range(probes)
        ]

    def free_volume(self, size):
        rng = self.rng
        return storage.volume(
            self._name(),
            f"{size}Gi",
            of=rng.choice(("local", "local", "dynamic")),
            phase=rng.choice(["Available"] * 9 + ["Released"]),
            metadata={"labels": {"tier": rng.choice("ab")}},
            accessModes=rng.choice((["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"])),
            **self._maybe(0.15, volumeMode="Block"),
            **self._maybe(0.1, volumeAttributesClassName="gold"),
            **self._maybe(0.92, nodeAffinity=self._affinity()),
        )

    def _add_nodes(self):
        rng = self.rng
        for name in self.nodes:
            zone = rng.choice(ZONES)
            labels = {key: zone for key in (ZONE, BETA_ZONE, *DRIVER_ZONES) if rng.random() < 0.65}
            labels |= {key: "r" for key in (REGION, BETA_REGION) if rng.random() < 0.4}
            self.objects.append(node(name, labels=labels | {"rack": rng.choice("12")}))
            if rng.random() < 0.85:
                limits = {DRIVER: rng.choice((None, 2, 3, 5, 9)), PLUGINS[self._plugin]: rng.randint(0, 3)}
                migrated = [self._plugin] if rng.random() < 0.6 else ()
                self.objects.append(storage.csi_node(name, limits, migrated=migrated))

    def _add_classes(self):
        rng = self.rng
        allowed = storage.topologies(ZONE, *rng.sample(ZONES, 2))
        self.objects += [
            storage.local_class(),
            storage.storage_class("dynamic", **self._maybe(0.4, allowedTopologies=allowed)),
            storage.storage_class("other"),
            storage.storage_class("in-tree", self._plugin),
            storage.storage_class("immediate", mode="Immediate"),
            storage.csi_driver(capacity=rng.random() < 0.8),
            storage.pool("nowhere", "1Ti", None),
        ]
        for of in ("dynamic", "other"):
            for name in rng.sample(self.nodes, len(self.nodes) - 1):
                largest = self._maybe(0.3, maximumVolumeSize=f"{rng.randint(5, 40)}Gi")
                size = f"{rng.randint(5, 90)}Gi"
                self.objects.append(storage.pool(f"{of}-{name}", size, {HOST: name}, of=of, **largest))

    def _affinity(self):
        rng = self.rng
        host, zone = rng.choice(self.nodes), rng.choice(ZONES)
        by_name = {"matchFields": [requires("metadata.name", host)]}
        return rng.choice(
            [
                *[affinity([requires(HOST, host)])] * 4,
                affinity([requires(HOST, *rng.sample(self.nodes, 2)), requires("rack", "1")]),
                affinity([requires(ZONE, *rng.sample(ZONES, 2)), requires("rack", "1", "2")]),
                affinity([requires(HOST, host)], [requires(ZONE, zone)]),
                affinity([requires(BETA_ZONE, zone), requires(BETA_REGION, "r")]),
                affinity([requires(ZONE, zone, operator="NotIn")], []),
                affinity([requires("rack", "1", operator="Gt")]),
                {"required": {"nodeSelectorTerms": [by_name]}},
            ]
        )

    def _sources(self, source):
        """Distinct, since kube-scheduler would look for two volumes for a claim that is named twice."""
        sources = [source() for _ in range(self.rng.choice((1, 1, 2, 2, 3)))]
        return [each for n, each in enumerate(sources) if each not in sources[:n]]

    def _held(self):
        return self.rng.choice([self._bound_claim] * 4 + [self._inline, self._unbound_claim])()

    def _asked(self):
        if self._bound and self.rng.random() < 0.2:
            return self.rng.choice(self._bound)
        kinds = (
            [self._unbound_claim] * 12 + [self._bound_claim] * 6 + [self._inline] * 3 + [self._broken_claim]
        )
        return self.rng.choice(kinds)()

    def _disk(self):
        name = f"vol-{self.rng.randrange(4)}"
        return {
            "kubernetes.io/aws-ebs": {
                "awsElasticBlockStore": {"volumeID": self.rng.choice((name, f"aws://us-west1-a/{name}"))}
            },
            "kubernetes.io/gce-pd": {
                "gcePersistentDisk": {"pdName": name, **self._maybe(0.5, readOnly=True)}
            },
            "kubernetes.io/cinder": {"cinder": {"volumeID": name}},
            "kubernetes.io/azure-disk": {
                "azureDisk": {"diskName": name, "diskURI": f"/subscriptions/s/{name}", "kind": "Managed"}
            },
            "kubernetes.io/portworx-volume": {"portworxVolume": {"volumeID": name}},
        }[self._plugin]

    def _inline(self):
        rng, read_only = self.rng, self._maybe(0.5, readOnly=True)
        iscsi = {"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:a", "lun": rng.randrange(2)}
        rbd = {"monitors": rng.sample("abc", rng.randint(1, 2)), "image": "i", **self._maybe(0.3, pool="p")}
        return rng.choice(
            (self._disk(), self._disk(), {"iscsi": iscsi | read_only}, {"rbd": rbd | read_only})
        )

    def _bound_claim(self):
        rng, name = self.rng, self._name()
        zones = "__".join(rng.sample(ZONES, rng.randint(1, 2)))
        labels = self._maybe(0.35, **{rng.choice((ZONE, BETA_ZONE)): zones})
        labels |= self._maybe(0.1, **{rng.choice((REGION, BETA_REGION)): "r"})
        self.objects += storage.bound(
            name,
            mode=rng.choice(("ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod")),
            metadata={"labels": labels},
            **self._maybe(0.4, nodeAffinity=self._affinity()),
            **self._maybe(0.45, **self._disk()),
        )
        self._bound.append(name)
        return name

    def _unbound_claim(self):
        rng, name = self.rng, self._name()
        of = rng.choice(("local", "local", "dynamic", "dynamic", "other", "in-tree"))
        selected = {"annotations": {storage.SELECTED_NODE: rng.choice(self.nodes)}}
        self.objects.append(
            storage.claim(
                name,
                f"{rng.randint(1, 30)}Gi",
                of=of,
                **self._maybe(0.1, metadata=selected),
                **self._maybe(0.15, selector={"matchLabels": {"tier": "a"}}),
                **self._maybe(0.15, accessModes=["ReadWriteMany"]),
                **self._maybe(0.08, volumeMode="Block"),
                **self._maybe(0.05, volumeAttributesClassName="gold"),
            )
        )
        if rng.random() < 0.12:
            set_aside = self.free_volume(rng.randint(10, 60))
            set_aside["spec"]["claimRef"] = {"namespace": "default", "name": name}
            self.objects.append(set_aside)
        return name

    def _broken_claim(self):
        name, done = self._name(), {"annotations": {storage.BIND_COMPLETED: "yes"}}
        self.objects += self.rng.choice(
            [
                [],
                [storage.claim(name, of="immediate")],
                [storage.claim(name, of="missing")],
                [storage.claim(name, volumeName="missing")],
                [storage.claim(name, volumeName="missing", metadata=done)],
                [storage.claim(name, volumeName="missing", metadata=done, phase="Lost")],
            ]
        )
        return name

    def _maybe(self, chance, **fields):
        return fields if self.rng.random() < chance else {}

    def _name(self):
        self._count += 1
        return f"x{self._count}"
