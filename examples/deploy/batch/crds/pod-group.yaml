apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      # There is no status subresource, as in the definition that operators are written for.
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer, format: int32, minimum: 0}
                minTaskMember:
                  type: object
                  additionalProperties: {type: integer, format: int32, minimum: 0}
                minResources:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                queue: {type: string, default: default}
                priorityClassName: {type: string}
                # These two are stored only so that kubesched can warn that it does not read them.
                networkTopology: {type: object, x-kubernetes-preserve-unknown-fields: true}
                subGroupPolicy:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                phase: {type: string}
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      transitionID: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
