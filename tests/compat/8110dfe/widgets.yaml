apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.brownout.example
spec:
  group: brownout.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets, singular: widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer, minimum: 0, maximum: 9}
                style:
                  type: object
                  properties:
                    color: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
