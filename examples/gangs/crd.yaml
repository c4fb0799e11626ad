# The fields of the scheduler-plugins project's PodGroup that kubesched reads.
# A cluster that already has that project's own definition needs nothing from here.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, a subset of the scheduler-plugins definition
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer}
                scheduleTimeoutSeconds: {type: integer}
                minResources:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
