# Sends what a pod that was scaled in left on its volume. Set claimName, then: kubectl create -f drain-job.yaml
# The job completes only if all that was queued has been delivered. See "Scale-in" in docs/operations.md.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: carrier-drain-
spec:
  # A retry could find the queue empty and succeed, hiding what the first run lost or set aside.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: drain
          image: otelcol-carrier:0.1.0
          command: [carrierctl]
          args: [drain, /var/lib/otelcol/carrier, --config, /etc/otelcol/collector.yaml]
          resources:
            requests: {cpu: 100m, memory: 1Gi}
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
        - name: queue
          persistentVolumeClaim:
            claimName: queue-carrier-2 # that of the pod carrier-2
