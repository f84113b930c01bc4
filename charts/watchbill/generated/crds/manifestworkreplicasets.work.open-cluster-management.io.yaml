---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestworkreplicasets.work.open-cluster-management.io
  labels:
    watchbill.io/generated: 'true'
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: work.open-cluster-management.io
  names:
    kind: ManifestWorkReplicaSet
    listKind: ManifestWorkReplicaSetList
    plural: manifestworkreplicasets
    singular: manifestworkreplicaset
    shortNames:
    - mwrs
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Rolls one ManifestWork out to the clusters that its Placements select.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            required:
            - placementRefs
            - cascadeDeletionPolicy
            properties:
              manifestWorkTemplate:
                type: object
                properties:
                  workload:
                    type: object
                    properties:
                      manifests:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-embedded-resource: true
                        description: The objects to apply on the cluster.
                  deleteOption:
                    description: What becomes of the objects when the work is deleted.
                    type: object
                    properties:
                      propagationPolicy:
                        type: string
                        enum:
                        - Foreground
                        - Orphan
                        - SelectivelyOrphan
                        default: Foreground
                      selectivelyOrphans:
                        type: object
                        properties:
                          orphaningRules:
                            type: array
                            items:
                              description: Names one of the work's objects.
                              type: object
                              required:
                              - resource
                              - name
                              properties:
                                group:
                                  type: string
                                resource:
                                  type: string
                                namespace:
                                  type: string
                                name:
                                  type: string
                            description: The objects that outlive the work.
                      ttlSecondsAfterFinished:
                        type: integer
                        format: int64
                        description: With the gate CleanUpCompletedManifestWork, a work of no set is deleted this long after
                          Complete.
                  executor:
                    description: The account on the cluster whose RBAC permissions limit what the agent applies.
                    type: object
                    properties:
                      subject:
                        type: object
                        required:
                        - type
                        properties:
                          type:
                            type: string
                            enum:
                            - ServiceAccount
                          serviceAccount:
                            type: object
                            required:
                            - namespace
                            - name
                            properties:
                              namespace:
                                type: string
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                minLength: 1
                                maxLength: 253
                              name:
                                type: string
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                minLength: 1
                                maxLength: 253
                  manifestConfigs:
                    type: array
                    items:
                      description: How the agent treats one object.
                      type: object
                      required:
                      - resourceIdentifier
                      properties:
                        resourceIdentifier:
                          description: Names one of the work's objects.
                          type: object
                          required:
                          - resource
                          - name
                          properties:
                            group:
                              type: string
                            resource:
                              type: string
                            namespace:
                              type: string
                            name:
                              type: string
                        feedbackRules:
                          type: array
                          items:
                            description: Which fields of an object's status the agent copies to the hub.
                            type: object
                            required:
                            - type
                            properties:
                              type:
                                type: string
                                enum:
                                - WellKnownStatus
                                - JSONPaths
                              jsonPaths:
                                type: array
                                items:
                                  description: One field of an object's status, and the name to report it under.
                                  type: object
                                  required:
                                  - name
                                  - path
                                  properties:
                                    name:
                                      type: string
                                    version:
                                      type: string
                                    path:
                                      type: string
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - name
                        feedbackScrapeType:
                          type: string
                          enum:
                          - Poll
                          - Watch
                          default: Poll
                        conditionRules:
                          type: array
                          items:
                            description: How the agent derives one of the work's conditions from an object.
                            type: object
                            required:
                            - condition
                            - type
                            properties:
                              condition:
                                type: string
                              type:
                                type: string
                                enum:
                                - WellKnownConditions
                                - CEL
                              celExpressions:
                                type: array
                                items:
                                  type: string
                              message:
                                type: string
                              messageExpression:
                                type: string
                            x-kubernetes-validations:
                            - rule: self.type != "CEL" || self.condition != ""
                              message: a CEL rule must name its condition
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                          - condition
                        updateStrategy:
                          description: How the agent writes an object that already exists.
                          type: object
                          required:
                          - type
                          properties:
                            type:
                              type: string
                              enum:
                              - Update
                              - CreateOnly
                              - ServerSideApply
                              - ReadOnly
                              default: Update
                            serverSideApply:
                              type: object
                              properties:
                                force:
                                  type: boolean
                                fieldManager:
                                  type: string
                                  pattern: ^work-agent
                                  default: work-agent
                                ignoreFields:
                                  type: array
                                  items:
                                    description: Fields that the agent leaves to whoever sets them on the cluster.
                                    type: object
                                    required:
                                    - condition
                                    properties:
                                      condition:
                                        type: string
                                        enum:
                                        - OnSpokePresent
                                        - OnSpokeChange
                                        default: OnSpokePresent
                                      jsonPaths:
                                        type: array
                                        items:
                                          type: string
                                      jsonPointers:
                                        type: array
                                        items:
                                          type: string
                                      jqPathExpressions:
                                        type: array
                                        items:
                                          type: string
                                  x-kubernetes-list-type: map
                                  x-kubernetes-list-map-keys:
                                  - condition
              placementRefs:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                      minLength: 1
                      description: A Placement in the set's namespace.
                    rolloutStrategy:
                      description: Only the settings that `type` names are read, and those of another stepwise type are refused.
                      type: object
                      properties:
                        type:
                          type: string
                          enum:
                          - All
                          - Progressive
                          - ProgressivePerGroup
                          default: All
                        all:
                          description: When a cluster counts as done or as failed.
                          type: object
                          properties:
                            minSuccessTime:
                              type: string
                              pattern: ^[-+]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))+)$
                              description: How long a cluster must have succeeded before the rollout moves on, such as 90s.
                              default: "0"
                            progressDeadline:
                              type: string
                              pattern: ^(None|[0-9]+(ms|s|m|h)(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))*)$
                              description: How long a cluster may be unreported, progressing or failed before it times out,
                                such as 10m.
                              default: None
                            maxFailures:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                              default: 0
                              description: 'The failed clusters to tolerate: a number or a share.'
                        progressive:
                          description: A few clusters at a time, in order of name.
                          type: object
                          properties:
                            minSuccessTime:
                              type: string
                              pattern: ^[-+]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))+)$
                              description: How long a cluster must have succeeded before the rollout moves on, such as 90s.
                              default: "0"
                            progressDeadline:
                              type: string
                              pattern: ^(None|[0-9]+(ms|s|m|h)(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))*)$
                              description: How long a cluster may be unreported, progressing or failed before it times out,
                                such as 10m.
                              default: None
                            maxFailures:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                              default: 0
                              description: 'The failed clusters to tolerate: a number or a share.'
                            mandatoryDecisionGroups:
                              type: array
                              items:
                                description: Every decision group of this name or, without a name, the one with this index.
                                type: object
                                properties:
                                  groupName:
                                    type: string
                                  groupIndex:
                                    type: integer
                                    format: int32
                              description: Groups that go first, and in which every cluster must succeed.
                            maxConcurrency:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                              description: The clusters in progress at once. Unset or 0 means no limit.
                        progressivePerGroup:
                          description: One decision group after another.
                          type: object
                          properties:
                            minSuccessTime:
                              type: string
                              pattern: ^[-+]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))+)$
                              description: How long a cluster must have succeeded before the rollout moves on, such as 90s.
                              default: "0"
                            progressDeadline:
                              type: string
                              pattern: ^(None|[0-9]+(ms|s|m|h)(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|\x{b5}s|\x{3bc}s|ms|s|m|h))*)$
                              description: How long a cluster may be unreported, progressing or failed before it times out,
                                such as 10m.
                              default: None
                            maxFailures:
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                              pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                              default: 0
                              description: 'The failed clusters to tolerate: a number or a share.'
                            mandatoryDecisionGroups:
                              type: array
                              items:
                                description: Every decision group of this name or, without a name, the one with this index.
                                type: object
                                properties:
                                  groupName:
                                    type: string
                                  groupIndex:
                                    type: integer
                                    format: int32
                              description: Groups that go first, and in which every cluster must succeed.
                        failureStrategy:
                          type: string
                          enum:
                          - AbortAll
                          description: With AbortAll, every cluster returns to currentRevision if the rollout halts.
                      default:
                        type: All
                        all:
                          progressDeadline: None
                minItems: 1
                description: A cluster belongs to the first of these that selects it.
              cascadeDeletionPolicy:
                type: string
                enum:
                - Background
                - Foreground
                description: With Foreground, a deleted set stays until its works are gone.
                default: Background
              revisionHistoryLimit:
                type: integer
                format: int32
                minimum: 0
                description: How many revisions to keep, beside those that are in use.
                default: 10
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  description: One aspect of an object's state.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      maxLength: 316
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      minLength: 1
                      maxLength: 1024
                    message:
                      type: string
                      maxLength: 32768
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      format: int64
                      minimum: 0
                      description: The generation that this was judged on.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              summary:
                description: '`desiredTotal` counts clusters. `degraded` counts all failing works, and the others those of
                  the template.'
                type: object
                properties:
                  desiredTotal:
                    type: integer
                  total:
                    type: integer
                  updated:
                    type: integer
                  applied:
                    type: integer
                  available:
                    type: integer
                  progressing:
                    type: integer
                  degraded:
                    type: integer
              placementSummary:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    availableDecisionGroups:
                      type: string
                    summary:
                      description: '`desiredTotal` counts clusters. `degraded` counts all failing works, and the others those
                        of the template.'
                      type: object
                      properties:
                        desiredTotal:
                          type: integer
                        total:
                          type: integer
                        updated:
                          type: integer
                        applied:
                          type: integer
                        available:
                          type: integer
                        progressing:
                          type: integer
                        degraded:
                          type: integer
              updateRevision:
                type: string
                description: The hash of the present template's revision.
              currentRevision:
                type: string
                description: The hash of the last revision that succeeded on every cluster.
              abortedTime:
                type: string
                format: date-time
                description: When the rollout of the present template was aborted.
              revisionKey:
                type: string
                description: A copy of the annotation watchbill.io/revision-key, which a replace drops.
              rolloutState:
                type: string
                description: A copy of the annotation watchbill.io/rollout-state, which a replace drops.
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Placement
      type: string
      jsonPath: .status.conditions[?(@.type=="PlacementVerified")].reason
    - name: Found
      type: string
      jsonPath: .status.conditions[?(@.type=="PlacementVerified")].status
    - name: ManifestWorks
      type: string
      jsonPath: .status.conditions[?(@.type=="ManifestworkApplied")].reason
    - name: Applied
      type: string
      jsonPath: .status.conditions[?(@.type=="ManifestworkApplied")].status
    - name: Rollout
      type: string
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
    - name: Desired
      type: integer
      jsonPath: .status.summary.desiredTotal
    - name: Updated
      type: integer
      jsonPath: .status.summary.updated
    - name: Degraded
      type: integer
      jsonPath: .status.summary.degraded
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Update-Revision
      type: string
      jsonPath: .status.updateRevision
      priority: 1
    - name: Current-Revision
      type: string
      jsonPath: .status.currentRevision
      priority: 1
