# Headless: each replica has its own metrics, so scrape the endpoints.
apiVersion: v1
kind: Service
metadata:
  name: moorage-metrics
  namespace: moorage-system
  labels:
    app.kubernetes.io/name: moorage
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: moorage
  ports:
    - {name: https, port: 10259, targetPort: https}
---
# Nobody has these roles until you bind them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Not /debug/*, which would also open the API server's own /debug/pprof.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-debug-reader
rules:
  - nonResourceURLs: [/configz, /debug/queue, /debug/nodes, /debug/nodes/*, /debug/pods/*]
    verbs: [get]
