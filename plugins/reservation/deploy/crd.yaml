apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.scheduling.moorage.dev
spec:
  group: scheduling.moorage.dev
  scope: Namespaced
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
    shortNames: [rsv]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: Held, type: integer, jsonPath: .status.held}
        - {name: Used, type: integer, jsonPath: .status.used}
        - {name: Reason, type: string, jsonPath: .status.reason}
        - {name: Overrun, type: string, jsonPath: '.status.conditions[?(@.type=="Overrun")].status'}
        - {name: Starts, type: string, jsonPath: .spec.startTime}
        - {name: Expires, type: string, jsonPath: .status.expiresAt}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: Room held on nodes for pods of this namespace that do not exist yet.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [tasks]
              x-kubernetes-validations:
                - rule: self.tasks.map(t, t.replicas).sum() >= 1 && self.tasks.map(t, t.replicas).sum() <= 2000
                  message: the tasks must have 1 to 2000 replicas in all
                  fieldPath: .tasks
                - rule: "!has(self.minAvailable) || self.minAvailable <= self.tasks.map(t, t.replicas).sum()"
                  message: must not be more than the replicas of all tasks
                  fieldPath: .minAvailable
                - rule: "!has(self.drainFor) || has(self.startTime)"
                  message: it counts back from startTime; set that too
                  fieldPath: .drainFor
                - rule: "!has(self.startTime) || !has(self.expires) || self.expires > self.startTime"
                  message: must be after startTime
                  fieldPath: .expires
              properties:
                schedulerName:
                  description: The profile that places it. By default the first template's, or moorage.
                  type: string
                tasks:
                  description: The kinds of pod to hold room for.
                  type: array
                  minItems: 1
                  maxItems: 128
                  items:
                    type: object
                    required: [template]
                    properties:
                      name:
                        description: Unique among the tasks. By default task0, task1 and so on.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      replicas:
                        description: How many holds to place.
                        type: integer
                        minimum: 0
                        maximum: 2000
                        default: 1
                      template:
                        description: A pod template. Each hold is scheduled as such a pod would be.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      reservationNodeNames:
                        description: Nodes to try first, in order. If none fits, scores decide.
                        type: array
                        items: {type: string}
                minAvailable:
                  description: How many replicas must fit at once for any to be held. Unset or 0 is all.
                  type: integer
                  minimum: 0
                owners:
                  description: >-
                    The pods that may take the holds: those of this namespace that match every part
                    of any one entry.
                  type: array
                  items:
                    type: object
                    properties:
                      object:
                        description: >-
                          The pod itself or, with another kind, one of its owners. A field that is
                          left out matches anything.
                        type: object
                        properties: &reference
                          apiVersion: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          uid: {type: string}
                          controller: {type: boolean, description: Ignored.}
                          blockOwnerDeletion: {type: boolean, description: Ignored.}
                          resourceVersion: {type: string, description: Ignored.}
                          fieldPath: {type: string, description: Ignored.}
                      controller:
                        description: One of the pod's ownerReferences, matched in the same way.
                        type: object
                        properties: *reference
                      labelSelector:
                        description: The pod's labels.
                        type: object
                        x-kubernetes-map-type: atomic
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator:
                                  type: string
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                values:
                                  type: array
                                  items: {type: string}
                startTime:
                  description: When the room must be free, and owners may take it. Unset is at once.
                  type: string
                  format: date-time
                drainFor:
                  description: >-
                    For how long before startTime the room is lent only to pods whose
                    activeDeadlineSeconds will have ended them. Unset is 24h.
                  x-kubernetes-int-or-string: true
                  maximum: 0
                  minimum: 0
                  pattern: &duration ^(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$
                ttl:
                  description: >-
                    How long after its startTime, or else its creation, it expires, such as 90m.
                    Unset or 0 is never.
                  x-kubernetes-int-or-string: true
                  maximum: 0
                  minimum: 0
                  pattern: *duration
                expires:
                  description: When it expires. With a ttl too, the earlier of the two counts.
                  type: string
                  format: date-time
                allocateOnce:
                  description: Whether each hold serves one pod and ends, or is shared and refilled.
                  type: boolean
                  default: true
                allocatePolicy:
                  description: >-
                    Aligned lets an owner add the node's free room to a hold. Restricted confines it,
                    in each held resource, to what the hold has left.
                  type: string
                  enum: [Aligned, Restricted]
                  default: Aligned
                holdWith:
                  description: >-
                    Memory holds room from this scheduler's pods alone. Pod keeps it with a pause pod,
                    which other schedulers see.
                  type: string
                  enum: [Memory, Pod]
                  default: Memory
            status:
              type: object
              properties:
                phase:
                  description: Pending, Available, Succeeded or Failed. The last two are final.
                  type: string
                reason: {type: string}
                message: {type: string}
                observedGeneration: {type: integer, format: int64}
                replicas: {type: integer, description: Replicas asked for.}
                held: {type: integer, description: Replicas that hold room now.}
                used: {type: integer, description: Single-use replicas that an owner has taken.}
                expiresAt: {type: string, format: date-time}
                holds:
                  description: Each placed replica. A restarted scheduler restores its holds from these.
                  type: array
                  items:
                    type: object
                    required: [task, nodeName]
                    properties:
                      name:
                        description: The name in its consumers' annotation, and of its pause pod.
                        type: string
                      task: {type: string}
                      index: {type: integer}
                      nodeName: {type: string}
                      used: {type: boolean}
                      overrun:
                        description: The node's pods and holds ask for more than it has.
                        type: boolean
                      templateHash:
                        description: The version of the template that was placed.
                        type: string
                      allocatable:
                        description: The size of the hold.
                        type: object
                        additionalProperties: {x-kubernetes-int-or-string: true}
                      allocated:
                        description: What its consumers request of those resources.
                        type: object
                        additionalProperties: {x-kubernetes-int-or-string: true}
                      annotations:
                        description: What other plugins noted on placing it, such as NUMA zones.
                        type: object
                        additionalProperties: {type: string}
                      consumers:
                        description: The bound pods that draw on it.
                        type: array
                        items: &pod
                          type: object
                          properties:
                            name: {type: string}
                            uid: {type: string}
                      claimedBy:
                        description: The pods for which its pause pod is being removed.
                        type: array
                        items: *pod
                draining:
                  description: The node that is being drained for each replica that has no hold yet.
                  type: array
                  items:
                    type: object
                    required: [task, nodeName]
                    properties:
                      task: {type: string}
                      index: {type: integer}
                      nodeName: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
