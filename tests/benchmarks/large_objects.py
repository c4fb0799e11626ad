"""Objects about as large as the API server accepts. Each case gives objects to add, then a pending pod."""

from tests.benchmarks.cluster import node_name, replica
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, manifest, node, term

CASES = {}


def case(make):
    """`make(n)` gives a list of objects, of which the pending pods come last. 10,000 is the full size."""
    CASES[make.__name__.replace("_", " ")] = make
    return make


def large(*, on=None, cpu="100m", labels=(), **spec):
    made = replica("large-running" if on else "large", "large", cpu, role="large", on=on, **spec)
    made["metadata"]["labels"].update(labels)
    return made


def rule(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def selecting(key, *rules):
    return {"topologyKey": key, "labelSelector": {"matchExpressions": list(rules)}}


def preferring(terms):
    return {PREFERRED: [{"weight": 1, "podAffinityTerm": each} for each in terms]}


def required_of_nodes(terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}}}


def spread(key, when, **fields):
    return {"maxSkew": 1, "whenUnsatisfiable": when, **term(key, app="large"), **fields}


def amounts(n):
    return {f"example.com/r{i}": str(i + 1) for i in range(n)}


def requesting(resources):
    return [{"name": "main", "image": "pause", "resources": {"requests": resources, "limits": resources}}]


def ports(n):
    return [{"name": "main", "image": "pause", "ports": [{"hostPort": i + 1} for i in range(n)]}]


def disks(n):
    return [{"name": f"v{i}", "gcePersistentDisk": {"pdName": f"d{i}"}} for i in range(n)]


def broad_terms(n):
    return [selecting(HOST, rule("app", "NotIn", f"x{i}")) for i in range(n)]


def preemptor(**spec):
    return large(cpu="4", priority=10, **spec)


@case
def node_affinity_terms(n):
    return [large(affinity=required_of_nodes([rule(f"k{i}", "Exists")] for i in range(2 * n)))]


@case
def node_affinity_expressions(n):
    rules = [rule(HOST, "NotIn", f"x{i}") for i in range(2 * n)]
    return [large(affinity=required_of_nodes([[*rules, rule("pool", "Gt", "1")]]))]


@case
def values_in_one_expression(n):
    return [large(affinity=required_of_nodes([[rule(HOST, "In", *map(node_name, range(10 * n)))]]))]


@case
def preferred_node_affinity_terms(n):
    terms = [
        {"weight": 1, "preference": {"matchExpressions": [rule(HOST, "In", node_name(i))]}} for i in range(n)
    ]
    return [large(affinity={"nodeAffinity": {PREFERRED: terms}})]


@case
def node_selector_entries(n):
    return [large(nodeSelector={f"key-{i}": "value" for i in range(6 * n)})]


@case
def tolerations(n):
    many = [{"key": f"k{i}", "operator": "Exists"} for i in range(4 * n)]
    tainted = node("large", taints=[{"key": f"k{i}", "effect": "NoSchedule"} for i in range(3 * n)])
    return [tainted, large(tolerations=many)]


@case
def extended_resources(n):
    return [large(containers=requesting(amounts(2 * n)))]


@case
def containers(n):
    def container(i):
        return {"name": f"c{i}", "image": f"i{i}", "resources": {"requests": {f"example.com/r{i}": "0"}}}

    return [
        large(
            containers=[container(i) for i in range(n)],
            initContainers=[container(-i) for i in range(1, n // 2)],
        )
    ]


@case
def host_ports(n):
    return [large(on=node_name(0), containers=ports(5 * n)), large(containers=ports(5 * n))]


@case
def inline_disks(n):
    return [large(on=node_name(0), volumes=disks(2 * n)), large(volumes=disks(2 * n))]


@case
def missing_claims(n):
    volumes = [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": f"c{i}"}} for i in range(2 * n)]
    return [large(on=node_name(0), volumes=volumes), large(volumes=volumes)]


@case
def empty_volumes(n):
    return [large(volumes=[{"name": f"v{i}", "emptyDir": {}} for i in range(4 * n)])]


@case
def labels(n):
    many = {f"key-{i}": "value" for i in range(6 * n)}
    return [large(on=node_name(0), labels=many), large(labels=many)]


@case
def pod_affinity_terms(n):
    return [large(affinity={"podAffinity": {REQUIRED: [term(f"k{i}", app=f"x{i}") for i in range(2 * n)]}})]


@case
def anti_affinity_terms(n):
    return [large(affinity={"podAntiAffinity": {REQUIRED: broad_terms(n)}})]


@case
def anti_affinity_terms_of_a_preemptor(n):
    terms = [term(HOST, app=f"service-{i}") for i in range(n)]
    return [preemptor(affinity={"podAntiAffinity": {REQUIRED: terms}})]


@case
def preferred_pod_affinity_terms(n):
    return [large(affinity={"podAffinity": preferring(broad_terms(n))})]


@case
def preferred_terms_with_alternative_values(n):
    terms = [selecting(ZONE, rule("role", "In", "running", f"x{i}")) for i in range(n)]
    return [large(affinity={"podAffinity": preferring(terms)})]


@case
def hard_spread_constraints(n):
    return [large(topologySpreadConstraints=[spread(f"k{i}", "DoNotSchedule") for i in range(n)])]


@case
def soft_spread_constraints(n):
    return [large(topologySpreadConstraints=[spread(f"k{i}", "ScheduleAnyway") for i in range(n)])]


@case
def spread_selector(n):
    selector = {"matchExpressions": [rule("app", "NotIn", f"x{i}") for i in range(2 * n)]}
    return [preemptor(topologySpreadConstraints=[spread(ZONE, "DoNotSchedule", labelSelector=selector)])]


@case
def running_pod_with_terms_on_unknown_keys(n):
    terms = [selecting(f"k{i}") for i in range(n)]
    return [
        large(
            on=node_name(0), affinity={"podAffinity": preferring(terms), "podAntiAffinity": {REQUIRED: terms}}
        )
    ]


@case
def running_pod_with_terms_about_every_pod(n):
    return [large(on=node_name(0), affinity={"podAntiAffinity": preferring(broad_terms(n))})]


@case
def running_pod_with_values_in_one_term(n):
    terms = [selecting(HOST, rule("app", "NotIn", *(f"x{i}" for i in range(15 * n))))]
    return [large(on=node_name(0), affinity={"podAntiAffinity": {REQUIRED: terms}})]


@case
def running_pod_with_extended_resources(n):
    return [large(on=node_name(0), containers=requesting(amounts(2 * n))), preemptor()]


@case
def node_with_taints(n):
    effects = "NoSchedule", "PreferNoSchedule"
    return [
        node("large", taints=[{"key": f"k{i}", "effect": effects[i % 2]} for i in range(3 * n)]),
        large(cpu="5"),
    ]


@case
def node_with_labels_and_a_pod_spread_over_them(n):
    constraints = [spread(f"k{i}", "DoNotSchedule") for i in range(n)]
    return [
        node("large", labels={f"k{i}": "v" for i in range(6 * n)}),
        large(topologySpreadConstraints=constraints),
    ]


@case
def node_with_resources_and_a_pod_that_asks_for_them(n):
    return [node("large", allocatable=amounts(5 * n)), large(containers=requesting(amounts(2 * n)))]


@case
def node_with_images(n):
    made = node("large")
    made["status"]["images"] = [{"names": [f"i{i}:latest"], "sizeBytes": 1 << 30} for i in range(3 * n)]
    return [made, large(containers=[{"name": f"c{i}", "image": f"i{i}"} for i in range(3 * n)])]


@case
def budget_and_service_selectors(n):
    rules = [rule("app", "NotIn", f"x{i}") for i in range(2 * n)]
    budget = manifest(
        "policy/v1", "PodDisruptionBudget", "large", "default", spec={"selector": {"matchExpressions": rules}}
    )
    selector = {"app": "web", **{f"key-{i}": "value" for i in range(6 * n)}}
    return [budget, manifest("v1", "Service", "large", "default", spec={"selector": selector}), preemptor()]


@case
def volume_node_affinity(n):
    terms = [{"matchExpressions": [rule(HOST, "In", f"x{i}")]} for i in range(n)]
    spec = {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = manifest(
        "v1", "PersistentVolumeClaim", "large", "default", metadata=bound, spec={"volumeName": "large"}
    )
    volumes = [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": "large"}} for i in range(2 * n)]
    return [manifest("v1", "PersistentVolume", "large", spec=spec), claim, large(volumes=volumes)]


@case
def free_volume_node_affinity(n):
    terms = [{"matchExpressions": [rule(f"k{i}", "In", "v")]} for i in range(2 * n)]
    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    spec = {"storageClassName": "large", "accessModes": ["ReadWriteOnce"]}
    offer = {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    demand = {"resources": {"requests": {"storage": "1Gi"}}}
    return [
        manifest("storage.k8s.io/v1", "StorageClass", "large", **fields),
        manifest("v1", "PersistentVolume", "large", spec=spec | offer, status={"phase": "Available"}),
        manifest("v1", "PersistentVolumeClaim", "large", "default", spec=spec | demand),
        large(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "large"}}]),
    ]


@case
def terms_without_selectors(n):
    terms = [{"topologyKey": f"k{i}"} for i in range(6 * n)]
    affinity = {"podAntiAffinity": {REQUIRED: terms}}
    return [large(on=node_name(0), affinity=affinity), large(affinity=affinity)]


@case
def namespace_selectors(n):
    scopes = [{"namespaceSelector": {"matchExpressions": [rule("a", "NotIn", f"x{i}")]}} for i in range(n)]
    namespaces = [manifest("v1", "Namespace", f"team-{i}") for i in range(n // 100)]
    return [
        *namespaces,
        large(affinity={"podAntiAffinity": {REQUIRED: [term(HOST) | each for each in scopes]}}),
    ]
