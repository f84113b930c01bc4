{{- /* The checks that the values' schema cannot make. Helm renders before it installs, so a refusal leaves nothing. */ -}}

{{- $epoch := toDate "2006 MST" "1970 UTC" -}}
{{- $version := .Capabilities.KubeVersion.Version -}}
{{- range $name, $declared := include "watchbill.enabled" . | fromJson -}}
  {{- /* Older servers cannot compile the policies' CEL, and would refuse them only after the manager is installed. */ -}}
  {{- if and $declared.policies (semverCompare "<1.33.0-0" $version) -}}
    {{- fail (printf "the admission policies of %s need Kubernetes 1.33 or later, and this is %s: upgrade it, or set controllers.%s.enabled=false"
      $name $version $name) -}}
  {{- end -}}
  {{- range $key, $range := $declared.ranges -}}
    {{- $text := index $.Values.controllers $name $key -}}
    {{- /* dateModify ignores a duration that is too long for Go. The added nanosecond tells that from zero. */ -}}
    {{- $given := (dateModify (print $text "1ns") $epoch).UnixNano | add -1 -}}
    {{- if or (lt $given (dateModify (first $range) $epoch).UnixNano) (gt $given (dateModify (last $range) $epoch).UnixNano) -}}
      {{- fail (printf "controllers.%s.%s: %s is not between %s and %s" $name $key $text (first $range) (last $range)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- with .Values.leaderElection -}}
  {{- $nanoseconds := dict -}}
  {{- range $key, $text := pick . "leaseDuration" "renewDeadline" "retryPeriod" -}}
    {{- $_ := set $nanoseconds $key (mustDateModify $text $epoch).UnixNano -}}
  {{- end -}}
  {{- if not (and (gt $nanoseconds.leaseDuration $nanoseconds.renewDeadline)
    (gt (mul 5 $nanoseconds.renewDeadline) (mul 6 $nanoseconds.retryPeriod)) (gt $nanoseconds.retryPeriod 0)) -}}
    {{- fail (printf "leaderElection needs leaseDuration (%s) > renewDeadline (%s) > 1.2 x retryPeriod (%s) > 0"
      .leaseDuration .renewDeadline .retryPeriod) -}}
  {{- end -}}
{{- end -}}
