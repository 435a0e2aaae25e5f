# Applied on its own, since the Secret has to go into it first.
apiVersion: v1
kind: Namespace
metadata:
  name: warmprefix
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
