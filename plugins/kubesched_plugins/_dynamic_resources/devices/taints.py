"""The taints that keep a request from a device: the slice's own, and those of DeviceTaintRules."""

from collections.abc import Sequence

from kubesched import Handle, Store
from kubesched_plugins._dynamic_resources.devices.inventory import DeviceInventory
from kubesched_plugins._dynamic_resources.devices.pools import SliceState
from kubesched_plugins._dynamic_resources.devices.selection import Selectors
from kubesched_plugins._dynamic_resources.objects import (
    DeviceClass,
    DeviceTaint,
    DeviceTaintRule,
    DeviceToleration,
    TaintSelector,
)
from kubesched_plugins._dynamic_resources.work import Work, bits

_EVERY_DEVICE = TaintSelector()


class Taints:
    def __init__(self, handle: Handle, inventory: DeviceInventory, selectors: Selectors) -> None:
        self._inventory, self._selectors, self._classes = inventory, selectors, handle.store(DeviceClass)
        self.rules: Store[DeviceTaintRule] | None = None
        """None while their gate is off."""
        self._observed: Store[DeviceTaintRule] | None = None
        handle.observe(DeviceClass, self._class_changed)

    def set_up(self, handle: Handle) -> None:
        self.rules = handle.watch(DeviceTaintRule) if self._inventory.features.taint_rules else None
        if self.rules is not None and self.rules is not self._observed:
            self._observed = self.rules
            handle.observe(DeviceTaintRule, self._rule_changed)

    @property
    def forbidden(self) -> str:
        """Why the rules cannot be read. Until they can, any device may be tainted."""
        return "" if self.rules is None else self.rules.forbidden

    def untolerated(
        self, state: SliceState, tolerations: Sequence[DeviceToleration]
    ) -> Work[list[tuple[DeviceTaint, int]]]:
        """Each taint that is in the way, with the slice's devices that have it."""
        found = [(taint, devices) for taint, devices in state.taints.items() if _bars(taint, tolerations)]
        if self.rules:
            pool = state.slice.spec.pool.name
            for rule in [*self.rules.lookup(_pool_name, pool), *self.rules.lookup(_pool_name, "")]:
                if _bars(rule.spec.taint, tolerations):
                    found.append((rule.spec.taint, (yield from self._selected(rule, state))))
        return found

    def uses_class(self, name: str) -> bool:
        return any(_selector(each).device_class_name == name for each in self.rules or ())

    def _selected(self, rule: DeviceTaintRule, state: SliceState) -> Work[int]:
        selector, spec = _selector(rule), state.slice.spec
        # Until 1.37, a rule without a selector taints every device, contrary to the API's description.
        selects_none = rule.spec.device_selector is None and self._inventory.features.version >= (1, 37)
        if selects_none or selector.driver not in ("", spec.driver):
            return 0
        selectors = selector.selectors
        if selector.device_class_name:
            if (device_class := self._classes.get(selector.device_class_name)) is None:
                return 0
            selectors = device_class.spec.selectors + selectors
        expressions = [each.cel.expression for each in selectors if each.cel]
        selection = yield from self._selectors.select(expressions, state)
        return selection.matching & bits(selector.device in ("", each.name) for each in spec.devices)

    def _rule_changed(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> None:
        if not (old and new and old.spec == new.spec):
            for selector in map(_selector, filter(None, (old, new))):
                self._inventory.forget_pools(selector.driver, selector.pool)

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        if any(self.uses_class(each.name) for each in (old, new) if each):
            self._inventory.forget_pools("", "")


def _bars(taint: DeviceTaint, tolerations: Sequence[DeviceToleration]) -> bool:
    return taint.effect in ("NoSchedule", "NoExecute") and not any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and (each.operator == "Exists" or (each.operator in ("", "Equal") and each.value == taint.value))
        for each in tolerations
    )


def _selector(rule: DeviceTaintRule) -> TaintSelector:
    return rule.spec.device_selector or _EVERY_DEVICE


def _pool_name(rule: DeviceTaintRule) -> tuple[str]:
    return (_selector(rule).pool,)
