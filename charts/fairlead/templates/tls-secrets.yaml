{{- /* Values that were kept from an earlier release lack tlsSecrets. */}}
{{- $namespaces := dig "namespaces" list (.Values.tlsSecrets | default dict) | uniq }}
{{- if $namespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-tls-secrets
  labels:
    {{- include "fairlead.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if eq . "*" }}Cluster{{ end }}RoleBinding
metadata:
  {{- if ne . "*" }}
  namespace: {{ . | quote }}
  {{- end }}
  name: {{ $.Release.Name }}-tls-secrets
  labels:
    {{- include "fairlead.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.Release.Name }}-tls-secrets
subjects:
  - kind: ServiceAccount
    namespace: {{ $.Release.Namespace }}
    name: {{ include "fairlead.serviceAccount" $ }}
{{- end }}
{{- end }}
