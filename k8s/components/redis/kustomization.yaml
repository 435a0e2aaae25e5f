# One Redis with a disk. The base's settings already name it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - stateful-set.yaml
  - service.yaml
  - network-policy.yaml
