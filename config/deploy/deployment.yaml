apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage
  namespace: moorage-system
  labels:
    app.kubernetes.io/name: moorage
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: moorage
  template:
    metadata:
      labels:
        app.kubernetes.io/name: moorage
    spec:
      serviceAccountName: moorage
      priorityClassName: moorage
      enableServiceLinks: false
      # Enough to finish Bindings, release the Lease and flush events, even if each times out.
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        # Not anti-affinity: a cluster with one usable node must still run both, and roll.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: moorage
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: moorage
      securityContext:
        # The image's user is 65532. It is not fixed here, because OpenShift assigns its own.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: moorage
          image: moorage:0.1.0
          args:
            - run
            - --config=/etc/moorage/config.yaml
            - --secure-port=10259
            # Fixed here, so that no change of config can give old and new pods a leader each.
            - --leader-elect=true
            - --leader-elect-resource-namespace=kube-system
            - --leader-elect-resource-name=moorage
          ports:
            - {name: https, containerPort: 10259}
          # Up to ten minutes to list a big cluster.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            timeoutSeconds: 5
          # No CPU limit: throttling would delay the Lease's renewal along with everything else.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/moorage, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: moorage}
        # In memory, because the self-signed key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
