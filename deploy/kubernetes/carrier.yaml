# A gateway with a volume for each pod. Needs Kubernetes 1.30 or later. Set the image, in drain-job.yaml too,
# and the backend's endpoint. Before scaling in, read "Scale-in" in docs/operations.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: carrier
data:
  collector.yaml: |
    receivers:
      otlp:
        protocols:
          grpc:
            endpoint: 0.0.0.0:4317
          http:
            endpoint: 0.0.0.0:4318

    processors:
      memory_limiter:
        check_interval: 1s
        limit_percentage: 80
        spike_limit_percentage: 15

    exporters:
      carrier:
        grpc:
          endpoint: backend.example.com:4317
        queue:
          directory: /var/lib/otelcol/carrier
          max_disk_size: 16GiB # below the claim, of which the file system takes a share
          drain_timeout: 45s # long, so that a pod that is scaled in leaves little behind

    extensions:
      # It answers for the process, not for the backend: a pod must keep taking data through an outage.
      health_check:
        endpoint: 0.0.0.0:13133

    service:
      extensions: [health_check]
      pipelines:
        traces: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
        metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
        logs: {receivers: [otlp], processors: [memory_limiter], exporters: [carrier]}
      telemetry:
        metrics:
          readers:
            - pull:
                exporter:
                  prometheus:
                    host: 0.0.0.0
                    port: 8888
                    # As in the Collector's default reader. The dashboard and the alerts use the bare names.
                    without_scope_info: true
                    without_type_suffix: true
                    without_units: true
---
# Headless, so that gRPC clients can spread over the pods: dns:///carrier:4317 with round_robin.
apiVersion: v1
kind: Service
metadata:
  name: carrier
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: carrier
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318, appProtocol: http}
    - {name: metrics, port: 8888, appProtocol: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: carrier
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: carrier
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: carrier
spec:
  serviceName: carrier
  replicas: 2
  podManagementPolicy: Parallel
  # A removed pod's volume may hold acknowledged data. drain-job.yaml sends it.
  persistentVolumeClaimRetentionPolicy:
    whenScaled: Retain
    whenDeleted: Retain
  selector:
    matchLabels:
      app.kubernetes.io/name: carrier
  template:
    metadata:
      labels:
        app.kubernetes.io/name: carrier
    spec:
      automountServiceAccountToken: false
      # Keep this above the preStop sleep plus, for each carrier exporter, queue.drain_timeout and 3 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # Lets that user write to a new volume. Without the policy, each start would visit
        # every file of the backlog and open it to the group.
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: collector
          image: otelcol-carrier:0.1.0
          args: [--config, /etc/otelcol/collector.yaml]
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          readinessProbe:
            httpGet: {path: /, port: health}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /, port: health}
            failureThreshold: 12
          lifecycle:
            preStop:
              sleep: {seconds: 5} # keeps receiving while the pod leaves the Service
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol, readOnly: true}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - name: config
          configMap:
            name: carrier
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
