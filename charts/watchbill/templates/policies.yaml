{{- $names := list }}
{{- range include "watchbill.enabled" . | fromJson }}{{ $names = concat $names .policies }}{{ end }}
{{- range uniq $names }}
{{ $.Files.Get (printf "generated/policies/%s.yaml" .) | required (print "the policy " . " is missing: run `make chart`") }}
{{- end }}
