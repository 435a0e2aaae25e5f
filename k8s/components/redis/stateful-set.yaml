apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warmprefix-redis
  labels:
    app.kubernetes.io/name: warmprefix-redis
spec:
  serviceName: warmprefix-redis
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warmprefix-redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warmprefix-redis
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: redis:8-alpine
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            # With an empty password, this refuses every other pod.
            - --protected-mode
            - "yes"
            - --maxmemory
            - 512mb
            # The keys nearest their expiry go first, which spares the ledger.
            - --maxmemory-policy
            - volatile-ttl
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --save
            - ""
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: warmprefix, key: WARMPREFIX_REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          # Twice maxmemory, since rewriting the log forks the process.
          resources:
            requests: {cpu: 100m, memory: 640Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
