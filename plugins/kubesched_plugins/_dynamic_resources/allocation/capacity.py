"""What a request is charged of a device's capacities."""

from collections.abc import Mapping
from functools import lru_cache

from kubesched_plugins._dynamic_resources.amounts import Quantity, amount, as_quantity
from kubesched_plugins._dynamic_resources.objects import Capacity, Device


def charges(device: Device, requests: Mapping[str, Quantity]) -> list[int] | str:
    """The charge for each of the device's capacities, or why it could not serve the request even if idle."""
    if missing := requests.keys() - device.capacity.keys():
        return f"no capacity {min(missing)}"
    amounts = []
    for name, capacity in device.capacity.items():
        charge = _charge(capacity, requests.get(name))
        if isinstance(charge, str):
            return f"capacity {name} {charge}"
        amounts.append(charge)
    return amounts


@lru_cache(4096)
def _charge(capacity: Capacity, requested: Quantity | None) -> int | str:
    try:
        total = amount(capacity.value)
    except ValueError:
        return "is not a quantity"
    policy = capacity.request_policy
    if requested is None:
        charge = amount(policy.default) if policy and policy.default is not None else total
    elif policy and (valid := policy.valid_range):
        charge = max(amount(requested), amount(valid.min))
        if (step := amount(valid.step or 0)) > 0:
            charge += (amount(valid.min) - charge) % step
        if valid.max is not None and charge > amount(valid.max):
            return f"allows at most {valid.max} for a request, not {as_quantity(charge)}"
    elif policy and policy.valid_values:
        enough = [each for each in map(amount, policy.valid_values) if each >= amount(requested)]
        if not enough:
            return f"allows at most {max(policy.valid_values, key=amount)} for a request, not {requested}"
        charge = min(enough)
    else:
        charge = amount(requested)
    return charge if 0 <= charge <= total else f"is {capacity.value}, and {as_quantity(charge)} is needed"
