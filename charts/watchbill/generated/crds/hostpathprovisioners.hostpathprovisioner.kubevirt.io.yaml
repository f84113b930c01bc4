---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostpathprovisioners.hostpathprovisioner.kubevirt.io
  labels:
    watchbill.io/generated: 'true'
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: hostpathprovisioner.kubevirt.io
  names:
    kind: HostPathProvisioner
    listKind: HostPathProvisionerList
    plural: hostpathprovisioners
    singular: hostpathprovisioner
  scope: Cluster
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Runs a CSI driver that makes volumes as directories on the nodes. A cluster needs just one.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            properties:
              imagePullPolicy:
                type: string
                description: For every container.
              pathConfig:
                description: 'Deprecated: use storagePools. With it, the old provisioner runs beside the CSI driver.'
                type: object
                required:
                - path
                properties:
                  path:
                    type: string
                    minLength: 1
                    description: The directory on each node that holds the volumes.
                  useNamingPrefix:
                    type: boolean
                    description: Begin the name of each volume's directory with that of its claim.
              storagePools:
                type: array
                items:
                  description: A directory on each node, in which the driver makes volumes.
                  type: object
                  required:
                  - name
                  - path
                  properties:
                    name:
                      type: string
                      minLength: 1
                      maxLength: 50
                      description: What a StorageClass calls the pool.
                    path:
                      type: string
                      minLength: 1
                      maxLength: 255
                      description: Where the pool is on each node.
                    pvcTemplate:
                      description: Backs the pool with a claim, in place of the node's own disk.
                      type: object
                      properties:
                        accessModes:
                          type: array
                          items:
                            type: string
                          maxItems: 16
                          x-kubernetes-list-type: atomic
                        resources:
                          type: object
                          properties:
                            requests:
                              type: object
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                x-kubernetes-int-or-string: true
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            limits:
                              type: object
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                x-kubernetes-int-or-string: true
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        storageClassName:
                          type: string
                          description: Unset means the default class, and empty means no class.
                        volumeMode:
                          type: string
                          description: Filesystem, which is also what unset means, or Block.
                        volumeName:
                          type: string
                        volumeAttributesClassName:
                          type: string
                        selector:
                          description: Selects objects whose labels pass every test. With no test, it selects everything.
                          type: object
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              type: array
                              items:
                                description: One test of one key.
                                type: object
                                required:
                                - key
                                - operator
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                    description: In, NotIn, Exists or DoesNotExist.
                                  values:
                                    type: array
                                    items:
                                      type: string
                                    x-kubernetes-list-type: atomic
                              x-kubernetes-list-type: atomic
                          x-kubernetes-map-type: atomic
                        dataSource:
                          description: The snapshot, claim or other object that a new volume is filled from.
                          type: object
                          required:
                          - kind
                          - name
                          properties:
                            apiGroup:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          x-kubernetes-map-type: atomic
                        dataSourceRef:
                          description: A data source that may be in another namespace.
                          type: object
                          required:
                          - kind
                          - name
                          properties:
                            apiGroup:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                    snapshotProvider:
                      type: string
                      description: 'How snapshots are taken: reflink.'
                    overlayClassName:
                      type: string
                      description: The StorageClass to make for a shared pool. Unset means hpp-overlay.
                maxItems: 64
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - rule: self.all(a, self.exists_one(b, a.name == b.name))
                  message: two storagePools have the same name
                - rule: self.all(a, self.exists_one(b, a.path == b.path))
                  message: two storagePools have the same path
                - rule: oldSelf.hasValue() || self.all(p, !(has(p.snapshotProvider) && p.snapshotProvider != 'reflink'))
                  message: snapshotProvider must be reflink, or be left out
                  optionalOldSelf: true
                - rule: self.all(p, !(has(p.snapshotProvider) && p.snapshotProvider != 'reflink') || oldSelf.exists(o, o.name
                    == p.name && (has(o.snapshotProvider) && o.snapshotProvider != 'reflink')))
                  message: snapshotProvider must be reflink, or be left out
                - rule: oldSelf.hasValue() || self.all(p, !(has(p.pvcTemplate) && (has(p.pvcTemplate.volumeMode) && p.pvcTemplate.volumeMode
                    == 'Block') && (has(p.pvcTemplate.accessModes) && 'ReadWriteMany' in p.pvcTemplate.accessModes)))
                  message: a Block claim cannot be ReadWriteMany, because XFS is destroyed when two nodes mount it
                  optionalOldSelf: true
                - rule: self.all(p, !(has(p.pvcTemplate) && (has(p.pvcTemplate.volumeMode) && p.pvcTemplate.volumeMode ==
                    'Block') && (has(p.pvcTemplate.accessModes) && 'ReadWriteMany' in p.pvcTemplate.accessModes)) || oldSelf.exists(o,
                    o.name == p.name && (has(o.pvcTemplate) && (has(o.pvcTemplate.volumeMode) && o.pvcTemplate.volumeMode
                    == 'Block') && (has(o.pvcTemplate.accessModes) && 'ReadWriteMany' in o.pvcTemplate.accessModes))))
                  message: a Block claim cannot be ReadWriteMany, because XFS is destroyed when two nodes mount it
                - rule: self.all(p, !has(p.pvcTemplate) || oldSelf.all(o, o.name != p.name || !has(o.pvcTemplate) || ['ReadWriteOnce',
                    'ReadWriteOncePod', 'ReadWriteMany', 'ReadOnlyMany'].all(m, (has(p.pvcTemplate.accessModes) && m in p.pvcTemplate.accessModes)
                    == (has(o.pvcTemplate.accessModes) && m in o.pvcTemplate.accessModes))))
                  message: 'pvcTemplate.accessModes cannot be changed, because the pool''s data is in claims that cannot:
                    add another pool'
                - rule: self.all(p, !has(p.pvcTemplate) || oldSelf.all(o, o.name != p.name || !has(o.pvcTemplate) || (has(p.pvcTemplate.volumeMode)
                    && p.pvcTemplate.volumeMode == 'Block') == (has(o.pvcTemplate.volumeMode) && o.pvcTemplate.volumeMode
                    == 'Block')))
                  message: 'pvcTemplate.volumeMode cannot be changed, because the pool''s data is in claims that cannot: add
                    another pool'
              featureGates:
                type: array
                items:
                  type: string
                x-kubernetes-list-type: set
                description: Only Snapshotting has an effect.
              workload:
                description: Which nodes the driver runs on.
                type: object
                properties:
                  nodeSelector:
                    type: object
                    additionalProperties:
                      type: string
                  affinity:
                    description: Which Nodes a Pod needs or prefers, and which other Pods it seeks or avoids.
                    type: object
                    properties:
                      nodeAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: object
                            required:
                            - nodeSelectorTerms
                            properties:
                              nodeSelectorTerms:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of a Node's label or field.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                    matchFields:
                                      type: array
                                      items:
                                        description: One test of a Node's label or field.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                          values:
                                            type: array
                                            items:
                                              type: string
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              required:
                              - weight
                              - preference
                              properties:
                                weight:
                                  type: integer
                                  format: int32
                                preference:
                                  type: object
                                  properties:
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of a Node's label or field.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                    matchFields:
                                      type: array
                                      items:
                                        description: One test of a Node's label or field.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                          values:
                                            type: array
                                            items:
                                              type: string
                      podAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              required:
                              - topologyKey
                              properties:
                                topologyKey:
                                  type: string
                                labelSelector:
                                  description: Selects objects whose labels pass every test. With no test, it selects everything.
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      additionalProperties:
                                        type: string
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of one key.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists or DoesNotExist.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                            x-kubernetes-list-type: atomic
                                      x-kubernetes-list-type: atomic
                                namespaces:
                                  type: array
                                  items:
                                    type: string
                                namespaceSelector:
                                  description: Selects objects whose labels pass every test. With no test, it selects everything.
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      additionalProperties:
                                        type: string
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of one key.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists or DoesNotExist.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                            x-kubernetes-list-type: atomic
                                      x-kubernetes-list-type: atomic
                                matchLabelKeys:
                                  type: array
                                  items:
                                    type: string
                                mismatchLabelKeys:
                                  type: array
                                  items:
                                    type: string
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              required:
                              - weight
                              - podAffinityTerm
                              properties:
                                weight:
                                  type: integer
                                  format: int32
                                podAffinityTerm:
                                  type: object
                                  required:
                                  - topologyKey
                                  properties:
                                    topologyKey:
                                      type: string
                                    labelSelector:
                                      description: Selects objects whose labels pass every test. With no test, it selects
                                        everything.
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties:
                                            type: string
                                        matchExpressions:
                                          type: array
                                          items:
                                            description: One test of one key.
                                            type: object
                                            required:
                                            - key
                                            - operator
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                                description: In, NotIn, Exists or DoesNotExist.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                x-kubernetes-list-type: atomic
                                          x-kubernetes-list-type: atomic
                                    namespaces:
                                      type: array
                                      items:
                                        type: string
                                    namespaceSelector:
                                      description: Selects objects whose labels pass every test. With no test, it selects
                                        everything.
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties:
                                            type: string
                                        matchExpressions:
                                          type: array
                                          items:
                                            description: One test of one key.
                                            type: object
                                            required:
                                            - key
                                            - operator
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                                description: In, NotIn, Exists or DoesNotExist.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                x-kubernetes-list-type: atomic
                                          x-kubernetes-list-type: atomic
                                    matchLabelKeys:
                                      type: array
                                      items:
                                        type: string
                                    mismatchLabelKeys:
                                      type: array
                                      items:
                                        type: string
                      podAntiAffinity:
                        type: object
                        properties:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              required:
                              - topologyKey
                              properties:
                                topologyKey:
                                  type: string
                                labelSelector:
                                  description: Selects objects whose labels pass every test. With no test, it selects everything.
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      additionalProperties:
                                        type: string
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of one key.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists or DoesNotExist.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                            x-kubernetes-list-type: atomic
                                      x-kubernetes-list-type: atomic
                                namespaces:
                                  type: array
                                  items:
                                    type: string
                                namespaceSelector:
                                  description: Selects objects whose labels pass every test. With no test, it selects everything.
                                  type: object
                                  properties:
                                    matchLabels:
                                      type: object
                                      additionalProperties:
                                        type: string
                                    matchExpressions:
                                      type: array
                                      items:
                                        description: One test of one key.
                                        type: object
                                        required:
                                        - key
                                        - operator
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                            description: In, NotIn, Exists or DoesNotExist.
                                          values:
                                            type: array
                                            items:
                                              type: string
                                            x-kubernetes-list-type: atomic
                                      x-kubernetes-list-type: atomic
                                matchLabelKeys:
                                  type: array
                                  items:
                                    type: string
                                mismatchLabelKeys:
                                  type: array
                                  items:
                                    type: string
                          preferredDuringSchedulingIgnoredDuringExecution:
                            type: array
                            items:
                              type: object
                              required:
                              - weight
                              - podAffinityTerm
                              properties:
                                weight:
                                  type: integer
                                  format: int32
                                podAffinityTerm:
                                  type: object
                                  required:
                                  - topologyKey
                                  properties:
                                    topologyKey:
                                      type: string
                                    labelSelector:
                                      description: Selects objects whose labels pass every test. With no test, it selects
                                        everything.
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties:
                                            type: string
                                        matchExpressions:
                                          type: array
                                          items:
                                            description: One test of one key.
                                            type: object
                                            required:
                                            - key
                                            - operator
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                                description: In, NotIn, Exists or DoesNotExist.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                x-kubernetes-list-type: atomic
                                          x-kubernetes-list-type: atomic
                                    namespaces:
                                      type: array
                                      items:
                                        type: string
                                    namespaceSelector:
                                      description: Selects objects whose labels pass every test. With no test, it selects
                                        everything.
                                      type: object
                                      properties:
                                        matchLabels:
                                          type: object
                                          additionalProperties:
                                            type: string
                                        matchExpressions:
                                          type: array
                                          items:
                                            description: One test of one key.
                                            type: object
                                            required:
                                            - key
                                            - operator
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                                description: In, NotIn, Exists or DoesNotExist.
                                              values:
                                                type: array
                                                items:
                                                  type: string
                                                x-kubernetes-list-type: atomic
                                          x-kubernetes-list-type: atomic
                                    matchLabelKeys:
                                      type: array
                                      items:
                                        type: string
                                    mismatchLabelKeys:
                                      type: array
                                      items:
                                        type: string
                  tolerations:
                    type: array
                    items:
                      description: Lets a Pod run on Nodes that have a matching taint.
                      type: object
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          description: Equal, which is also what empty means, or Exists.
                        value:
                          type: string
                        effect:
                          type: string
                          description: Empty matches every effect.
                        tolerationSeconds:
                          type: integer
                          format: int64
            x-kubernetes-validations:
            - rule: has(self.pathConfig) != (has(self.storagePools) && size(self.storagePools) > 0)
              message: set either pathConfig or storagePools, and not both
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  description: Available, Progressing or Degraded.
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastHeartbeatTime:
                      type: string
                      format: date-time
                      description: When anything in the status last changed.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When this condition's status last changed.
                x-kubernetes-list-type: atomic
              operatorVersion:
                type: string
                description: The version that the controller is configured with.
              targetVersion:
                type: string
                description: The version that is being installed.
              observedVersion:
                type: string
                description: The last version that became healthy.
              storagePoolStatuses:
                type: array
                items:
                  type: object
                  required:
                  - name
                  - phase
                  properties:
                    name:
                      type: string
                    phase:
                      type: string
                      description: Preparing until its claims are bound, Mounting until they are mounted, and then Ready.
                    desiredReady:
                      type: integer
                      description: How many mounters the pool has.
                    currentReady:
                      type: integer
                      description: How many of them are ready.
                    claimStatuses:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - status
                        properties:
                          name:
                            type: string
                          status:
                            description: The status of a PersistentVolumeClaim.
                            type: object
                            properties:
                              phase:
                                type: string
                              accessModes:
                                type: array
                                items:
                                  type: string
                                x-kubernetes-list-type: atomic
                              capacity:
                                type: object
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  x-kubernetes-int-or-string: true
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              conditions:
                                type: array
                                items:
                                  description: A condition of a Job or of a PersistentVolumeClaim.
                                  type: object
                                  required:
                                  - type
                                  - status
                                  properties:
                                    type:
                                      type: string
                                    status:
                                      type: string
                                    reason:
                                      type: string
                                    message:
                                      type: string
                                    lastProbeTime:
                                      type: string
                                      format: date-time
                                    lastTransitionTime:
                                      type: string
                                      format: date-time
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                - type
                              allocatedResources:
                                type: object
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  x-kubernetes-int-or-string: true
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              allocatedResourceStatuses:
                                type: object
                                additionalProperties:
                                  type: string
                                x-kubernetes-map-type: granular
                              currentVolumeAttributesClassName:
                                type: string
                              modifyVolumeStatus:
                                type: object
                                required:
                                - status
                                properties:
                                  status:
                                    type: string
                                  targetVolumeAttributesClassName:
                                    type: string
                      x-kubernetes-list-type: atomic
                x-kubernetes-list-type: atomic
    additionalPrinterColumns:
    - name: Available
      type: string
      jsonPath: .status.conditions[?(@.type=="Available")].status
    - name: Degraded
      type: string
      jsonPath: .status.conditions[?(@.type=="Degraded")].status
    - name: Version
      type: string
      jsonPath: .status.observedVersion
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
