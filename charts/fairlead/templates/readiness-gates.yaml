{{- if (.Values.admission).injectReadinessGates }}
{{- if ne .Values.cloud "aws" }}{{ fail "admission.injectReadinessGates needs cloud: aws" }}{{ end }}
{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}
{{- fail "admission.injectReadinessGates needs MutatingAdmissionPolicy, which Kubernetes serves by default from 1.36. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. If you cannot, turn the value off, and put the gate in the pod templates. With `helm template`, add --api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy, with v1beta1 in place of v1 for 1.34 and 1.35" }}
{{- end }}
{{- include "fairlead.requireValuesFor" (dict "root" . "option" "admission.injectReadinessGates" "flags" (dict
  "controllers" "controllers" "load-balancer-class" "loadBalancerClasses"
  "default-target-type" "aws.defaultTargetType" "default-load-balancer-kind" "aws.defaultLoadBalancerKind")) }}
{{- $prefix := "service.beta.kubernetes.io/aws-load-balancer-" -}}
# A gated pod that is no target never turns Ready. So where a Service leaves it open whether its
# pods are targets, this adds no gate.
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-readiness-gates
  labels:
    {{- include "fairlead.labels" . | nindent 4 }}
spec:
  # A pod without the gate is better than no pod.
  failurePolicy: Ignore
  # A webhook may change the pod's labels or ports.
  reinvocationPolicy: IfNeeded
  # It runs once for each Service in the pod's namespace, which is then "params".
  paramKind:
    apiVersion: v1
    kind: Service
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    - name: served-by-fairlead
      expression: |-
        {{ include "fairlead.serves" (dict "root" . "service" "params") }}
    - name: not-being-deleted
      expression: "!has(params.metadata.deletionTimestamp)"
    - name: selects-the-pod
      expression: |-
        has(params.spec.selector) && size(params.spec.selector) > 0 &&
        params.spec.selector.all(key, object.metadata.?labels[?key] == optional.of(params.spec.selector[key]))
    - name: pod-lacks-the-gate
      expression: "!object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'fairlead.dev/target-healthy')"
  variables:
    # A pod that lacks a named port is no endpoint for it.
    - name: hasAPort
      expression: |-
        params.spec.ports.exists(port, type(port.targetPort) == int ||
          (object.spec.containers + object.spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') == 'Always'))
          .exists(c, c.?ports.orValue([]).exists(p, p.?name.orValue('') == port.targetPort && p.protocol == port.protocol)))
    {{- range $name, $key := dict "kind" (print $prefix "type") "targets" (print $prefix "nlb-target-type") "backend" (print $prefix "backend-protocol") "name" (print $prefix "name") "id" "fairlead.dev/load-balancer-id" "group" "fairlead.dev/shared-load-balancer" "claim" "fairlead.dev/claim" }}
    - name: {{ $name }}
      expression: params.metadata.?annotations[?'{{ $key }}'].orValue('').trim()
    {{- end }}
    # Fairlead writes the claim once the Service has a load balancer. One with another UID is a copy.
    - name: claimed
      expression: |-
        variables.claim.matches('"id":"[^"]') && variables.claim.contains('"uid":"' + params.metadata.uid + '"')
    # An annotation that the previous controller ignored stays without effect, and the claim lists it.
    - name: statesTargets
      expression: |-
        variables.targets.matches('(?i)^(ip|instance)$') &&
        !(variables.claimed && variables.claim.contains('"key":"{{ $prefix }}nlb-target-type"'))
    - name: asksForPods
      expression: variables.kind.matches('(?i)^nlb-ip$') || variables.statesTargets && variables.targets.matches('(?i)^ip$')
    # What a Service asks for may not happen while its load balancer has a failure.
    - name: failing
      expression: |-
        params.?status.?conditions.orValue([]).exists(c, c.type == 'LoadBalancerReady' && c.status == 'False' && c.reason != 'Provisioning')
    # A Network Load Balancer keeps the kind of targets that it has, whatever the default is now.
    - name: hasPods
      expression: |-
        variables.claim.contains('"id":"arn:') &&
        (variables.asksForPods || !variables.statesTargets && variables.claim.contains('"unstatedPods":true'))
    # It has no load balancer to take over.
    - name: isNew
      expression: |-
        variables.id == '' && size(params.?status.?loadBalancer.?ingress.orValue([])) == 0
    - name: podsByDefault
      expression: |-
        {{- if eq (.Values.aws.defaultTargetType | default "") "ip" }}
        variables.targets == '' && variables.name == '' && (variables.kind != '' || variables.group != '' ||
          params.spec.?loadBalancerClass.orValue('') == 'service.k8s.aws/nlb'
          {{- if ne (.Values.aws.defaultLoadBalancerKind | default "") "classic" }} || !variables.backend.matches('(?i)^https?$'){{ end }})
        {{- else }}
        false
        {{- end }}
    - name: willHavePods
      expression: |-
        variables.isNew && variables.kind.matches('(?i)^(nlb|external|nlb-ip|)$') && variables.targets.matches('(?i)^(ip|instance|)$') &&
        (variables.asksForPods || variables.podsByDefault)
  # The label lets Fairlead find the pod and open its gate, should the Service go.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          !(variables.hasAPort && !variables.failing && (variables.claimed ? variables.hasPods : variables.willHavePods)) ? [] :
          [JSONPatch{op: 'add', path: '/metadata/labels/fairlead.dev~1readiness-gate-injected', value: 'true'}] +
          (has(object.spec.readinessGates) && size(object.spec.readinessGates) > 0 ?
            [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'fairlead.dev/target-healthy'}}] :
            [JSONPatch{op: 'add', path: '/spec/readinessGates', value: [{'conditionType': 'fairlead.dev/target-healthy'}]}])
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-readiness-gates
  labels:
    {{- include "fairlead.labels" . | nindent 4 }}
spec:
  policyName: {{ .Release.Name }}-readiness-gates
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  matchResources:
    namespaceSelector:
      matchLabels:
        fairlead.dev/readiness-gate-inject: enabled
{{- end }}
