# Written by "make generate" from charts/fairlead. Do not edit.
# It goes with managed.yaml, and needs Kubernetes 1.36. For 1.34 and 1.35, see docs/admission.md.
---
# A gated pod that is no target never turns Ready. So where a Service leaves it open whether its
# pods are targets, this adds no gate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: fairlead-readiness-gates
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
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
        params.spec.?type.orValue('') == 'LoadBalancer' && (has(params.spec.loadBalancerClass) ? params.spec.loadBalancerClass in ["fairlead.dev/load-balancer"] : false)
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
    - name: backend
      expression: params.metadata.?annotations[?'service.beta.kubernetes.io/aws-load-balancer-backend-protocol'].orValue('').trim()
    - name: claim
      expression: params.metadata.?annotations[?'fairlead.dev/claim'].orValue('').trim()
    - name: group
      expression: params.metadata.?annotations[?'fairlead.dev/shared-load-balancer'].orValue('').trim()
    - name: id
      expression: params.metadata.?annotations[?'fairlead.dev/load-balancer-id'].orValue('').trim()
    - name: kind
      expression: params.metadata.?annotations[?'service.beta.kubernetes.io/aws-load-balancer-type'].orValue('').trim()
    - name: name
      expression: params.metadata.?annotations[?'service.beta.kubernetes.io/aws-load-balancer-name'].orValue('').trim()
    - name: targets
      expression: params.metadata.?annotations[?'service.beta.kubernetes.io/aws-load-balancer-nlb-target-type'].orValue('').trim()
    # Fairlead writes the claim once the Service has a load balancer. One with another UID is a copy.
    - name: claimed
      expression: |-
        variables.claim.matches('"id":"[^"]') && variables.claim.contains('"uid":"' + params.metadata.uid + '"')
    # An annotation that the previous controller ignored stays without effect, and the claim lists it.
    - name: statesTargets
      expression: |-
        variables.targets.matches('(?i)^(ip|instance)$') &&
        !(variables.claimed && variables.claim.contains('"key":"service.beta.kubernetes.io/aws-load-balancer-nlb-target-type"'))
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
        false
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
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: fairlead-readiness-gates
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  policyName: fairlead-readiness-gates
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  matchResources:
    namespaceSelector:
      matchLabels:
        fairlead.dev/readiness-gate-inject: enabled
