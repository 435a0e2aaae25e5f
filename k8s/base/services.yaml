apiVersion: v1
kind: Service
metadata:
  name: warmprefix
spec:
  selector:
    app.kubernetes.io/name: warmprefix
  ports:
    - {name: http, port: 8484, targetPort: http, appProtocol: http}
---
# A Service of its own, so that exposing the proxy never exposes the dashboard or the metrics.
apiVersion: v1
kind: Service
metadata:
  name: warmprefix-admin
  labels:
    app.kubernetes.io/component: admin
spec:
  selector:
    app.kubernetes.io/name: warmprefix
  ports:
    - {name: admin, port: 8485, targetPort: admin, appProtocol: http}
