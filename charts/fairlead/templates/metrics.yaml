apiVersion: v1
kind: Service
metadata:
  {{- include "fairlead.metadata" . | nindent 2 }}
spec:
  clusterIP: None # Each replica is scraped by itself.
  selector:
    {{- include "fairlead.labels" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.securePort }}
      targetPort: https
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-metrics-reader
  labels:
    {{- include "fairlead.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- with .Values.metrics.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Name }}-metrics-reader
  labels:
    {{- include "fairlead.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.Release.Name }}-metrics-reader
subjects:
  {{- range . }}
  - kind: ServiceAccount
    namespace: {{ .namespace | quote }}
    name: {{ .name | quote }}
  {{- end }}
{{- end }}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  namespace: {{ .Release.Namespace }}
  name: {{ .Release.Name }}
  labels:
    {{- merge (deepCopy .Values.metrics.serviceMonitor.labels) (include "fairlead.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "fairlead.labels" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        insecureSkipVerify: true # Each replica signs its own certificate.
{{- end }}
