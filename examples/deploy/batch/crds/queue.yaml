apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, plural: queues, shortNames: [q]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Weight, type: integer, jsonPath: .spec.weight}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                capability:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                deserved:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                guarantee:
                  type: object
                  properties:
                    resource:
                      type: object
                      additionalProperties: {x-kubernetes-int-or-string: true}
                weight: {type: integer, format: int32, minimum: 1, maximum: 65535, default: 1}
                parent: {type: string}
                priority: {type: integer, format: int32}
                reclaimable: {type: boolean}
                dequeueStrategy: {type: string, enum: [traverse, fifo]}
            status:
              type: object
              properties:
                state: {type: string}
                allocated:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                # Groups by phase.
                pending: {type: integer, format: int32}
                inqueue: {type: integer, format: int32}
                running: {type: integer, format: int32}
                unknown: {type: integer, format: int32}
                completed: {type: integer, format: int32}
