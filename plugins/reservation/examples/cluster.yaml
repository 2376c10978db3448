# Two nodes, and room held on both for a database. Its first pod arrives and takes the hold on
# one node. The batch pod stays pending: the other node is empty, but its room is spoken for.
apiVersion: v1
kind: Node
metadata: {name: node-a, labels: {kubernetes.io/hostname: node-a}}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: node-b, labels: {kubernetes.io/hostname: node-b}}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata: {name: database}
spec:
  schedulerName: moorage
  ttl: 2h
  owners:
    - labelSelector: {matchLabels: {app: database}}
  tasks:
    - name: server
      replicas: 2
      template:
        spec:
          containers:
            - name: server
              resources: {requests: {cpu: "6", memory: 24Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: batch}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/batch
      resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata: {name: database-0, labels: {app: database}}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/database
      resources: {requests: {cpu: "6", memory: 24Gi}}
