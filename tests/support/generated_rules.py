"""Seeded rules for pods: tolerations, affinities and spread constraints, over a small set of labels."""

import itertools

from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE

NAMESPACES = ("red", "green", "blue")
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back"), "rev": ("1", "2")}
NODE_LABELS = {ZONE: ("a", "b", "c"), "rack": ("r1", "r2", "r3", "r4", ""), "age": ("1", "5", "010", "old")}
TEAMS = {"team": ("x", "y")}
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class Rules:
    def __init__(self, rng, features):
        self.rng, self.features = rng, features
        self._node_names = []

    def _toleration(self):
        key = self._pick("spot", "team", "spot", "team", "", "node.kubernetes.io/unschedulable")
        test = self._pick({"operator": "Exists"}, *[{"value": "x"}, {"operator": "Equal"}] * bool(key))
        return {"key": key, "effect": self._pick("", "", *EFFECTS), **test}

    def _node_affinity(self):
        def name():
            operator = self._pick("In", "In", "NotIn")
            return {"key": "metadata.name", "operator": operator, "values": [self._pick(*self._node_names)]}

        def term():
            expressions = [self._expression(NODE_LABELS) for _ in range(self._pick(0, 1, 1, 1, 2))]
            if self._chance(0.2):
                expressions.append({"key": "age", "operator": self._pick("Gt", "Lt"), "values": ["5"]})
            fields = [name() for _ in range(self._pick(0, 0, 0, 0, 1, 1, 2))]
            return {"matchExpressions": expressions, "matchFields": fields}

        preferred = [{"weight": self._weight(), "preference": term()} for _ in range(self._few(3))]
        terms = [term() for _ in range(self._few(2))]
        return {PREFERRED: preferred, **({REQUIRED: {"nodeSelectorTerms": terms}} if terms else {})}

    def _pod_affinity(self, labels, *, required):
        def term():
            term = {"topologyKey": self._pick(HOST, ZONE, "rack"), **self._group(labels, "mismatchLabelKeys")}
            if self._chance(0.2):
                term["namespaces"] = self._sample(NAMESPACES, 2)
            if self._chance(0.3):
                term["namespaceSelector"] = self._selector(TEAMS)
            return term

        return {
            REQUIRED: [term() for _ in range(self._pick(1, 1, 2) * self._chance(required))],
            PREFERRED: [{"weight": self._weight(), "podAffinityTerm": term()} for _ in range(self._few(2))],
        }

    def _constraints(self, labels):
        pairs = itertools.product((HOST, ZONE, "rack"), ("DoNotSchedule", "ScheduleAnyway"))
        policies = dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), ("Honor", "Ignore"))
        return [
            {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": self._pick(1, 1, 1, 2, 3)}
            | self._labels(policies | ({"minDomains": (2, 3, 5)} if when == "DoNotSchedule" else {}), 0.35)
            | self._group(labels)
            for key, when in self._sample(pairs, self._pick(1, 2, 2, 3))
        ]

    def _group(self, labels, *other_fields):
        """A `labelSelector`, often for the pod's own kind, perhaps narrowed by the pod's revision."""
        vocabulary = {key: POD_LABELS[key] for key in ("app", "tier")}
        own = {"matchLabels": {"app": labels.get("app", "web")}}
        selector = own if self._chance(0.4) else self._selector(vocabulary)
        narrowed = selector is not None and self._chance(0.2)
        keys = {self._pick("matchLabelKeys", *other_fields): ["rev"]} if narrowed else {}
        return {"labelSelector": selector, **keys}

    def _selector(self, vocabulary):
        if self._chance(0.15):
            return self._pick(None, {})
        if self._chance(0.4):
            key = self._pick(*vocabulary)
            return {"matchLabels": {key: self._pick(*vocabulary[key])}}
        return {"matchExpressions": [self._expression(vocabulary) for _ in range(self._pick(1, 1, 2))]}

    def _expression(self, vocabulary):
        key, operator = self._pick(*vocabulary), self._pick("In", "NotIn", "Exists", "DoesNotExist", "In")
        values = self._sample(vocabulary[key], self._pick(1, 2)) if "In" in operator else []
        return {"key": key, "operator": operator, "values": values}

    # Chance

    def _labels(self, vocabulary, chance):
        return {key: self._pick(*values) for key, values in vocabulary.items() if self._chance(chance)}

    def _weight(self):
        return self.rng.randint(1, 100)

    def _uses(self, feature, chance):
        return feature in self.features and self._chance(chance)

    def _chance(self, chance):
        return self.rng.random() < chance

    def _few(self, most):
        return self.rng.randint(0, most)

    def _pick(self, *options):
        return self.rng.choice(options)

    def _sample(self, options, count):
        options = list(options)
        return self.rng.sample(options, min(count, len(options)))
