"""DynamicResources: devices for a pod's ResourceClaims, on `resource.k8s.io/v1`.

    plugin         the extension points
    claims, hints  a pod's claims, and the changes that could help it
    reservations   an allocation's way from Reserve to the API server, or back, by `writes`
    allocator      devices for some claims on one node, from:
      demand         what the claims ask for
      inventory      what the node can reach, and what is in use
      selectors      which devices an expression picks, with the `cel` modules
      search         a choice of devices that satisfies everything

Sets of devices are integers, with a bit for each device.
"""

from kubesched_plugins._dynamic_resources.plugin import DynamicResources

__all__ = ["DynamicResources"]
