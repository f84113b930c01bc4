{{- $objects := (include "watchbill.kept" . | fromJson).objects }}
{{- range $objects }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "watchbill.name" . }}-kept
  namespace: {{ toJson .Release.Namespace }}
  labels: {{- include "watchbill.labels" . | nindent 4 }}
data:
  objects: {{ keys $objects | sortAlpha | join "\n" | toJson }}
