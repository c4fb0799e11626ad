"""Random selectors and terms, and what they mean when read one requirement at a time."""

KEYS = "abcd"
VALUES = ["1", "2", "10", "x"]
_OPERATORS = ["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]


def labels(rng, count=3):
    return {rng.choice(KEYS): rng.choice(VALUES) for _ in range(count)}


def rules(rng, count, operators=_OPERATORS):
    def rule(operator):
        values = rng.choices(VALUES, k=1 if operator in ("Gt", "Lt") else rng.randint(1, 2))
        values += [f"unused-{i}" for i in range(20)] if "In" in operator and rng.random() < 0.1 else []
        return {
            "key": rng.choice(KEYS),
            "operator": operator,
            "values": [] if "Exist" in operator else values,
        }

    return [rule(rng.choice(operators)) for _ in range(count)]


def node_terms(rng, count):
    def fields():
        return [
            {
                "key": "metadata.name",
                "operator": rng.choice(["In", "NotIn"]),
                "values": [f"n{rng.randrange(9)}"],
            }
        ]

    return [
        {
            "matchExpressions": rules(rng, rng.choice([0, 3, 3, 3])),
            "matchFields": fields() * (rng.random() < 0.1),
        }
        for _ in range(count)
    ]


def pod_terms(rng, count, keys=KEYS, size=2):
    def selector(size):
        return {"matchExpressions": rules(rng, size, _OPERATORS[:5])}

    scopes = [{}, {}, {"namespaces": ["b"]}, {"namespaceSelector": {}}, {"namespaceSelector": selector(1)}]
    return [
        {"topologyKey": rng.choice(keys), "labelSelector": selector(size), **rng.choice(scopes)}
        for _ in range(count)
    ]


def meets(written, labels):
    def holds(key, operator, values):
        value = labels.get(key)
        if operator in ("Gt", "Lt"):
            numbers = value is not None and value.isdigit() and values[0].isdigit()
            return numbers and (
                int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
            )
        found = value in values if "In" in operator else value is not None
        return found == (operator in ("In", "Exists"))

    return all(holds(**each) for each in written)


def selects(terms, node):
    return any(
        (term["matchExpressions"] or term["matchFields"])
        and meets(term["matchExpressions"], node.labels)
        and meets(term["matchFields"], {"metadata.name": node.name})
        for term in terms
    )
