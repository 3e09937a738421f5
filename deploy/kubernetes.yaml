# A monitor, its standby and two workers. See docs/operations.md.
# The Secret `cbpe-monitor` must hold KAFKA_PASSWORD, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cbpe-monitor
data:
  monitor.toml: |
    calibrators = "s3://ml-platform/calibrators"  # fill it with `cbpe-monitor calibrate`

    [kafka]
    "bootstrap.servers" = "kafka:9093"
    "security.protocol" = "SASL_SSL"
    "sasl.mechanism" = "SCRAM-SHA-512"
    "sasl.username" = "cbpe-monitor"
    "sasl.password" = "${KAFKA_PASSWORD}"

    [workers]  # leave out this table and the Deployment while one process can keep up
    topic = "cbpe-batches"

    [triggers]
    topic = "retrain"

    [models.fraud]
    predictions.topic = "predictions"
    labels.topic = "labels"
---
apiVersion: v1
kind: Service
metadata:
  name: cbpe-monitor
spec:
  clusterIP: None  # Prometheus must scrape each pod, not one of them by turns
  publishNotReadyAddresses: true
  selector: {app: cbpe-monitor}
  ports:
    - {name: http, port: 8490, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cbpe-monitor
spec:
  serviceName: cbpe-monitor
  replicas: 1
  selector:
    matchLabels: {app: cbpe-monitor, role: primary}
  template:
    metadata:
      labels: {app: cbpe-monitor, role: primary}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: cbpe-monitor}
      containers:
        - name: monitor
          image: cbpe-monitor
          args: [run, /config/monitor.toml, --listen, "0.0.0.0:8490", --state, /state]
          envFrom:
            - secretRef: {name: cbpe-monitor}
          ports:
            - {name: http, containerPort: 8490}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 120
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: state, mountPath: /state}
      volumes:
        - name: config
          configMap: {name: cbpe-monitor}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cbpe-standby
spec:
  serviceName: cbpe-monitor
  replicas: 1
  selector:
    matchLabels: {app: cbpe-monitor, role: standby}
  template:
    metadata:
      labels: {app: cbpe-monitor, role: standby}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      terminationGracePeriodSeconds: 60
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: cbpe-monitor}
      containers:
        - name: monitor
          image: cbpe-monitor
          args: [run, /config/monitor.toml, --listen, "0.0.0.0:8490", --state, /state, --standby]
          envFrom:
            - secretRef: {name: cbpe-monitor}
          ports:
            - {name: http, containerPort: 8490}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 120
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: state, mountPath: /state}
      volumes:
        - name: config
          configMap: {name: cbpe-monitor}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cbpe-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: cbpe-worker}
  template:
    metadata:
      labels: {app: cbpe-worker}
    spec:
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: cbpe-monitor
          args: [worker, /config/monitor.toml, --listen, "0.0.0.0:8491"]
          envFrom:
            - secretRef: {name: cbpe-monitor}
          ports:
            - {name: http, containerPort: 8491}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 60
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: cbpe-monitor}
