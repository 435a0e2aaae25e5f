apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: warmprefix
  labels:
    app.kubernetes.io/name: warmprefix
spec:
  # Makes the job `warmprefix`, not the Service's name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: warmprefix
      app.kubernetes.io/component: admin
  endpoints:
    - {port: admin, path: /metrics, interval: 15s}
