# Only the proxy may connect, and Redis connects to nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warmprefix-redis
  labels:
    app.kubernetes.io/name: warmprefix-redis
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warmprefix-redis
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: warmprefix
      ports:
        - port: 6379
