{{- if .Values.metrics.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  namespace: {{ .Release.Namespace }}
  name: {{ .Release.Name }}
  labels:
    {{- merge (deepCopy .Values.metrics.prometheusRule.labels) (include "fairlead.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- (.Files.Get "files/alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
