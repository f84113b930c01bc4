{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "watchbill.metadata" (list $ dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "watchbill.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # The probes need no rule: a Pod's own node may always reach it.
  ingress:
    - ports: [{protocol: TCP, port: {{ int $.Values.metrics.port }}}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress: {{ toJson .egress }}
{{- if $.Values.controllers.remediation.enabled }}
{{- $agents := dict "app.kubernetes.io/name" "self-node-remediation" "app.kubernetes.io/component" "agent" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: self-node-remediation-agents
  namespace: {{ $.Values.controllers.remediation.namespace | default $.Release.Namespace | toJson }}
  labels: {{- include "watchbill.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{ toJson $agents }}
  policyTypes: [Ingress, Egress]
  # No port is named, because the SelfNodeRemediationConfig can change it.
  ingress:
    - from: [{podSelector: {matchLabels: {{ toJson $agents }}}}]
  # Agents also call the API server, their kubelet and the host that they ping. One that cannot may reset its node.
  egress: [{}]
{{- end }}
{{- if $.Values.controllers.hostpath.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hpp-allow-ingress-to-metrics
  namespace: {{ $.Values.controllers.hostpath.namespace | default $.Release.Namespace | toJson }}
  labels:
    hostpath-provisioner: ""
    {{- include "watchbill.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {prometheus.hostpathprovisioner.kubevirt.io: "true"}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8443}, {protocol: TCP, port: 8080}] # Drivers before v0.25.1 use 8080.
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
{{- end }}
