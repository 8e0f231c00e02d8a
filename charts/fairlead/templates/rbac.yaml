{{- if include "fairlead.createsServiceAccount" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  name: {{ include "fairlead.serviceAccount" . }}
  labels:
    {{- include "fairlead.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fairlead.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Whether a Service has ready endpoints, for its condition LoadBalancerServing.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # The default cluster ID, and --adoption-namespace-selector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- if eq .Values.mode "control-plane" }}
  # Initializing nodes, and removing those whose machine is gone.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, update, patch, delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [fairlead.dev]
    resources: [firewallrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [firewallrules/status]
    verbs: [patch]
  {{- if eq .Values.cloud "aws" }}
  - apiGroups: [fairlead.dev]
    resources: [targetgroupbindings]
    verbs: [get, list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [targetgroupbindings/status]
    verbs: [patch]
  # Confirming that a binding's Service is gone.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  # Pods as targets, and their readiness gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # The AWS Load Balancer Controller's bindings: whose gates and rules are whose.
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  {{- if or (include "fairlead.replacesLBC" .) (include "fairlead.servesLBCBindings" .) (.Capabilities.APIVersions.Has "elbv2.k8s.aws/v1beta1") }}
  # Their finalizer.
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [get, patch]
  {{- end }}
  {{- if include "fairlead.servesLBCBindings" . }}
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings/status]
    verbs: [patch]
  # Its records of shared target groups, whose names are not known in advance.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update, delete]
  {{- end }}
  {{- end }}
  # Checking who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "fairlead.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace }}
    name: {{ include "fairlead.serviceAccount" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: kube-system
  {{- include "fairlead.clusterMetadata" . | nindent 2 }}
rules:
  # Leader election, and the records of what Fairlead owns, whose names are not known in advance.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: kube-system
  {{- include "fairlead.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace }}
    name: {{ include "fairlead.serviceAccount" . }}
