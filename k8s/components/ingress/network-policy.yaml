# A controller in any other namespace needs the label warmprefix/client=true on it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warmprefix-ingress
  labels:
    app.kubernetes.io/name: warmprefix
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warmprefix
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress-nginx}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: nginx-ingress}
      ports:
        - port: 8484
