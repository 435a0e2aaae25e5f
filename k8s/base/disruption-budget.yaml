apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warmprefix
spec:
  maxUnavailable: 1
  # Pods that never became ready must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: warmprefix
