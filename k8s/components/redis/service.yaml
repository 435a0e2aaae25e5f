apiVersion: v1
kind: Service
metadata:
  name: warmprefix-redis
  labels:
    app.kubernetes.io/name: warmprefix-redis
spec:
  selector:
    app.kubernetes.io/name: warmprefix-redis
  ports:
    - {name: redis, port: 6379, targetPort: redis}
