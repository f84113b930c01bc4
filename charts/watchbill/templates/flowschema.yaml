{{- if .Values.flowSchema.enabled }}
{{- $namespaces := list }}
{{- range include "watchbill.leases" . | fromJsonArray }}{{ $namespaces = append $namespaces (splitList "/" . | first) }}{{ end }}
# Without this, the Lease is renewed from the same queues as all the manager's other requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "watchbill.name" . }}-leader-election
  labels: {{ include "watchbill.labels" . | fromYaml | toJson }}
spec:
  priorityLevelConfiguration: {name: {{ toJson .Values.flowSchema.priorityLevel }}}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "watchbill.name" . }}, namespace: {{ toJson .Release.Namespace }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: {{ uniq $namespaces | toJson }}
{{- end }}
