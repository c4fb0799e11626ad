# kubesched simulate -f examples/devices/cluster.yaml
#
# Two nodes with GPUs, and three pods. `training` needs two large GPUs on one NUMA node, which only `large`
# has. `inference` gets the large GPU that is left. `batch` would like one too, and settles for a small one.
apiVersion: v1
kind: Node
metadata: {name: large}
status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: small}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: large-gpus}
spec:
  driver: gpu.example.com
  nodeName: large
  pool: {name: large, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {numa: {int: 0}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-2, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: small-gpus}
spec:
  driver: gpu.example.com
  nodeName: small
  pool: {name: small, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {numa: {int: 0}}, capacity: {memory: {value: 16Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: training}
spec:
  devices:
    requests:
      - name: gpus
        exactly:
          deviceClassName: gpu
          count: 2
          selectors:
            - cel:
                expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
    constraints:
      - matchAttribute: gpu.example.com/numa
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: inference}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu
          selectors:
            - cel:
                expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: batch}
spec:
  devices:
    requests:
      - name: gpu
        firstAvailable:
          - name: large
            deviceClassName: gpu
            selectors:
              - cel:
                  expression: device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("40Gi"))
          - name: any
            deviceClassName: gpu
---
apiVersion: v1
kind: Pod
metadata: {name: training}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: training}]
  containers: [{name: main, image: training, resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: inference}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: inference}]
  containers: [{name: main, image: inference, resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: batch}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: batch}]
  containers: [{name: main, image: batch, resources: {claims: [{name: gpu}]}}]
