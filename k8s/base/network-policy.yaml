# Policies add up: to allow more, apply one of your own beside this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warmprefix
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warmprefix
  policyTypes: [Ingress, Egress]
  ingress:
    # Clients.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {warmprefix/client: "true"}
      ports:
        - port: 8484
    # Scrapers.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
        - namespaceSelector:
            matchLabels: {warmprefix/scraper: "true"}
      ports:
        - port: 8485
  egress:
    # DNS, at any address, since a node-local cache is not a pod.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # Hosted upstreams.
    - ports:
        - port: 443
    # Engines in the cluster, on the usual ports of vLLM, llama.cpp and SGLang.
    - to:
        - namespaceSelector: {}
      ports:
        - port: 8000
        - port: 8080
        - port: 30000
    # Redis, Redis with TLS, and Sentinel.
    - ports:
        - port: 6379
        - port: 6380
        - port: 26379
