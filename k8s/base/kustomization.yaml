apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - services.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
labels:
  - pairs:
      app.kubernetes.io/name: warmprefix
# The name gets a hash of the content, so a change rolls the pods.
configMapGenerator:
  - name: warmprefix
    files:
      - warmprefix.toml
