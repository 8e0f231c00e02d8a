{{- if and (eq .Values.cloud "aws") .Values.aws.cloudConfig -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fairlead.metadata" . | nindent 2 }}
data:
  cloud.conf: {{ .Values.aws.cloudConfig | quote }}
{{- end }}
