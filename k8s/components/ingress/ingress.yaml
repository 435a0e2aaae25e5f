# Streams pass as they come. The sizes and times match the proxy's own limits.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: warmprefix
  labels:
    app.kubernetes.io/name: warmprefix
  annotations:
    # ingress-nginx
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/proxy-read-timeout: "1800"
    # F5's NGINX Ingress Controller
    nginx.org/proxy-buffering: "false"
    nginx.org/client-max-body-size: 64m
    nginx.org/proxy-read-timeout: 1800s
spec:
  ingressClassName: nginx
  tls:
    - hosts: [warmprefix.example.com]
      secretName: warmprefix-tls
  rules:
    - host: warmprefix.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: warmprefix
                port: {name: http}
