{{- /* Values that were kept from an earlier release may lack "admission". */}}
{{- if (.Values.admission).checkAnnotations }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "admission.checkAnnotations needs Kubernetes 1.30 or later: turn it off, and check manifests with `fairlead plan --offline`" }}
{{- end }}
{{- include "fairlead.requireValuesFor" (dict "root" . "option" "admission.checkAnnotations" "flags" (dict "controllers" "controllers" "load-balancer-class" "loadBalancerClasses")) }}
{{- range $policy, $action := dict "values" "Deny" "hints" "Warn" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $.Release.Name }}-annotation-{{ $policy }}
  labels:
    {{- include "fairlead.labels" $ | nindent 4 }}
spec:
  # The controller checks every value again, so a fault in this policy need not stop anyone.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: served-by-fairlead
      expression: |-
        {{ include "fairlead.serves" (dict "root" $ "service" "object") }}
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  {{- $rules := $.Files.Get (printf "policies/%s-%s.yaml" $.Values.cloud $policy) | trim }}
  {{- $rules | replace "OLD_OBJECT_IS_FAIRLEADS" (include "fairlead.serves" (dict "root" $ "service" "oldObject")) | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $.Release.Name }}-annotation-{{ $policy }}
  labels:
    {{- include "fairlead.labels" $ | nindent 4 }}
spec:
  policyName: {{ $.Release.Name }}-annotation-{{ $policy }}
  validationActions: [{{ $action }}]
{{- end }}
{{- end }}
