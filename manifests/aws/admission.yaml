# Written by "make generate" from charts/fairlead. Do not edit.
# It goes with control-plane.yaml, and needs Kubernetes 1.30: see docs/admission.md.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairlead-annotation-hints
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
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
        object.spec.?type.orValue('') == 'LoadBalancer' && (has(object.spec.loadBalancerClass) ? object.spec.loadBalancerClass in ["fairlead.dev/load-balancer"] : true)
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  # Written by "make generate" from the declarations of the annotations. Do not edit.
  variables:
    - name: annotations
      expression: |-
        object.metadata.?annotations.orValue({})
    - name: before
      expression: |-
        oldObject != null && oldObject.spec.?type.orValue('') == 'LoadBalancer' && (has(oldObject.spec.loadBalancerClass) ? oldObject.spec.loadBalancerClass in ["fairlead.dev/load-balancer"] : true) ?
        oldObject.metadata.?annotations.orValue({}) : {}
    - name: edited
      expression: |-
        size(variables.annotations) > 500 ? [] :
        variables.annotations.filter(key, !(key in variables.before) || variables.before[key] != variables.annotations[key])
    - name: checked
      expression: |-
        variables.edited.filter(key, [variables.annotations[key]].all(value,
        size(value) <= 32768 && value.trim() != '' && size(value.split(',')) <= 1000))
    - name: rule1
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-backend-protocol"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:tcp|ssl|http|https)$')))
        .map(key, [string(key), "want tcp, ssl, http or https"])
    - name: faults
      expression: |-
        [] +
        variables.rule1
    - name: keys
      expression: |-
        ["fairlead.dev/load-balancer-id",
         "service.beta.kubernetes.io/aws-load-balancer-type",
         "service.beta.kubernetes.io/aws-load-balancer-name",
         "service.beta.kubernetes.io/aws-load-balancer-scheme",
         "service.beta.kubernetes.io/aws-load-balancer-internal",
         "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type",
         "service.beta.kubernetes.io/aws-load-balancer-subnets",
         "service.beta.kubernetes.io/aws-load-balancer-eip-allocations",
         "service.beta.kubernetes.io/aws-load-balancer-private-ipv4-addresses",
         "service.beta.kubernetes.io/aws-load-balancer-ip-address-type",
         "service.beta.kubernetes.io/aws-load-balancer-ipv6-addresses",
         "service.beta.kubernetes.io/aws-load-balancer-enable-prefix-for-ipv6-source-nat",
         "service.beta.kubernetes.io/aws-load-balancer-source-nat-ipv6-prefixes",
         "service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags",
         "service.beta.kubernetes.io/load-balancer-source-ranges",
         "service.beta.kubernetes.io/aws-load-balancer-security-group-prefix-lists",
         "service.beta.kubernetes.io/aws-load-balancer-security-groups",
         "service.beta.kubernetes.io/aws-load-balancer-manage-backend-security-group-rules",
         "service.beta.kubernetes.io/aws-load-balancer-disable-nlb-sg",
         "service.beta.kubernetes.io/aws-load-balancer-inbound-sg-rules-on-private-link-traffic",
         "service.beta.kubernetes.io/aws-load-balancer-enable-icmp-for-path-mtu-discovery",
         "service.beta.kubernetes.io/aws-load-balancer-ssl-cert",
         "service.beta.kubernetes.io/aws-load-balancer-ssl-ports",
         "service.beta.kubernetes.io/aws-load-balancer-ssl-negotiation-policy",
         "service.beta.kubernetes.io/aws-load-balancer-alpn-policy",
         "service.beta.kubernetes.io/aws-load-balancer-backend-protocol",
         "service.beta.kubernetes.io/aws-load-balancer-enable-tcp-udp-listener",
         "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-ports",
         "service.beta.kubernetes.io/aws-load-balancer-attributes",
         "service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled",
         "service.beta.kubernetes.io/aws-load-balancer-access-log-enabled",
         "service.beta.kubernetes.io/aws-load-balancer-access-log-s3-bucket-name",
         "service.beta.kubernetes.io/aws-load-balancer-access-log-s3-bucket-prefix",
         "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes",
         "service.beta.kubernetes.io/aws-load-balancer-proxy-protocol",
         "service.beta.kubernetes.io/aws-load-balancer-proxy-protocol-per-target-group",
         "service.beta.kubernetes.io/aws-load-balancer-target-node-labels",
         "service.beta.kubernetes.io/aws-load-balancer-multi-cluster-target-group",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-port",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-path",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-success-codes",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-healthy-threshold",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold",
         "service.beta.kubernetes.io/aws-load-balancer-extra-security-groups",
         "service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout",
         "service.beta.kubernetes.io/aws-load-balancer-connection-draining-enabled",
         "service.beta.kubernetes.io/aws-load-balancer-connection-draining-timeout",
         "service.beta.kubernetes.io/aws-load-balancer-access-log-emit-interval",
         "service.beta.kubernetes.io/aws-load-balancer-minimum-load-balancer-capacity",
         "fairlead.dev/endpoint-service",
         "fairlead.dev/endpoint-service-allowed-principals",
         "fairlead.dev/endpoint-service-acceptance-required",
         "fairlead.dev/endpoint-service-private-dns-name",
         "fairlead.dev/tls-secret",
         "fairlead.dev/deletion-policy",
         "fairlead.dev/take-over-from",
         "fairlead.dev/claim",
         "fairlead.dev/shared-load-balancer",
         "fairlead.dev/allowed-namespaces",
         "fairlead.dev/replacement-policy",
         "fairlead.dev/replacement-overlap"]
    - name: families
      expression: |-
        ["service.beta.kubernetes.io/aws-load-balancer-listener-attributes",
         "service.beta.kubernetes.io/actions",
         "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes"]
    - name: declared
      expression: |-
        variables.edited.filter(key, key in variables.keys || variables.families.exists(family, key.startsWith(family + '.')))
    - name: unknown
      expression: |-
        variables.edited.filter(key, !(key in variables.declared))
    - name: tooLong
      expression: |-
        variables.declared.filter(key, !(key in variables.checked) && variables.annotations[key].trim() != '')
    - name: names
      expression: |-
        variables.keys + variables.families
    - name: lengths
      expression: |-
        [1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85]
    - name: typos
      expression: |-
        [[0, 0], [1, 1], [1, 0], [0, 1]]
    - name: ours
      expression: |-
        variables.unknown.filter(key, ["service.beta.kubernetes.io/aws-load-balancer-",
         "fairlead.dev/"].exists(prefix, key.startsWith(prefix)))
    - name: suspects
      expression: |-
        variables.ours + variables.unknown.filter(key, !(key in variables.ours))
    - name: alike
      expression: |-
        [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29].filter(i, i < size(variables.suspects)).map(i, variables.suspects[i])
        .map(key, [string(key)] + [key.lowerAscii()].map(lower, variables.names.filter(name,
          size(name) - size(lower) <= 2 && size(lower) - size(name) <= 2 &&
          size(name.findAll('.{1,4}').filter(piece, !lower.contains(piece))) <= 2))[0])
    - name: near
      expression: |-
        variables.alike.map(found, [string(found[0])] + [found[0].lowerAscii()].map(lower, found.filter(name, name != found[0] &&
          [size(variables.lengths.filter(n, n <= size(name) && lower.startsWith(name.substring(0, n))))].all(head,
          [size(variables.lengths.filter(n, n <= size(name) && lower.endsWith(name.substring(size(name) - n))))].all(tail,
            head + tail >= size(name) || head + tail >= size(lower) ||
            variables.typos.exists(a, variables.typos.exists(b,
              head + a[0] + b[0] + tail <= size(lower) && head + a[1] + b[1] + tail <= size(name) &&
              lower.substring(head + a[0], size(lower) - tail - b[0]) == name.substring(head + a[1], size(name) - tail - b[1])))))))[0])
    - name: misspelt
      expression: |-
        variables.near.map(found, size(found) > 1 ? found : found +
          ["aws-load-balancer-"].filter(start, found[0].contains('/' + start))
          .map(start, 'balancer-' + found[0].substring(found[0].indexOf('/') + 1 + size(start)))
          .map(end, variables.names.filter(name, name != found[0] && name.endsWith(end)))[?0].orValue([]))
        .filter(found, size(found) > 1 || found[0] in variables.ours || found[0] in variables.families)
  validations:
    - expression: size(variables.faults) == 0
      message: |-
        Fairlead cannot use an annotation's value, so traffic will not be handled as it says. Correct it
      messageExpression: |-
        "Fairlead cannot use an annotation's value, so traffic will not be handled as it says. Correct it: " +
        [0,1,2,3,4].filter(i, i < size(variables.faults)).map(i, variables.faults[i]).map(fault, fault[0] + ': ' +
          strings.quote(size(variables.annotations[fault[0]]) > 100 ? variables.annotations[fault[0]].substring(0, 100) + '...' : variables.annotations[fault[0]]).findAll(r'[^\pC\p{Zl}\p{Zp}]+').join('?') + ': ' +
          (size(fault) > 2 && fault[2] != '' ? 'cannot use ' + strings.quote(size(fault[2]) > 100 ? fault[2].substring(0, 100) + '...' : fault[2]).findAll(r'[^\pC\p{Zl}\p{Zp}]+').join('?') + '; ' : '') +
          fault[1]).join('; ') +
        (size(variables.faults) > 5 ? '; and ' + string(size(variables.faults) - 5) + ' more' : '')
    - expression: size(variables.tooLong) == 0
      message: |-
        A value is too long to be checked here, so only the controller will check it. Look for InvalidConfiguration in the Service's events
      messageExpression: |-
        "A value is too long to be checked here, so only the controller will check it. Look for InvalidConfiguration in the Service's events: " +
        [0,1,2,3,4].filter(i, i < size(variables.tooLong)).map(i, variables.tooLong[i]).join(', ')
    - expression: size(variables.misspelt) == 0
      message: |-
        Fairlead does not know an annotation. It will ignore the key, or refuse the Service if the key misspells one that restricts access. Correct or remove it
      messageExpression: |-
        "Fairlead does not know an annotation. It will ignore the key, or refuse the Service if the key misspells one that restricts access. Correct or remove it: " +
        [0,1,2,3,4].filter(i, i < size(variables.misspelt)).map(i, variables.misspelt[i]).map(found, found[0] + (
          size(found) > 1 ? ' (did you mean ' + found.filter(name, name != found[0]).join(' or ') + '?)' : '')).join('; ') +
        (size(variables.misspelt) > 5 ? '; and more' : '')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairlead-annotation-values
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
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
        object.spec.?type.orValue('') == 'LoadBalancer' && (has(object.spec.loadBalancerClass) ? object.spec.loadBalancerClass in ["fairlead.dev/load-balancer"] : true)
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  # Written by "make generate" from the declarations of the annotations. Do not edit.
  variables:
    - name: annotations
      expression: |-
        object.metadata.?annotations.orValue({})
    - name: before
      expression: |-
        oldObject != null && oldObject.spec.?type.orValue('') == 'LoadBalancer' && (has(oldObject.spec.loadBalancerClass) ? oldObject.spec.loadBalancerClass in ["fairlead.dev/load-balancer"] : true) ?
        oldObject.metadata.?annotations.orValue({}) : {}
    - name: edited
      expression: |-
        size(variables.annotations) > 500 ? [] :
        variables.annotations.filter(key, !(key in variables.before) || variables.before[key] != variables.annotations[key])
    - name: checked
      expression: |-
        variables.edited.filter(key, [variables.annotations[key]].all(value,
        size(value) <= 32768 && value.trim() != '' && size(value.split(',')) <= 1000))
    - name: rule1
      expression: |-
        (["fairlead.dev/load-balancer-id"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^(?:(?i)[a-z0-9-]+\.[a-z]+(-[a-z]+)+-\d+\.elb(\.[a-z0-9-]+)+)$') || text.matches(r'^(?:arn:[a-z-]+:elasticloadbalancing:[a-z0-9-]+:\d+:loadbalancer/[a-z]+/[A-Za-z0-9/-]+)$'))))
        .map(key, [string(key), "want a Network Load Balancer's ARN, or a Classic load balancer's DNS name"])
    - name: rule2
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-type"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:nlb|external|nlb-ip|elb)$')))
        .map(key, [string(key), "want nlb, external, nlb-ip or elb"])
    - name: rule3
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-name"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?)$')))
        .map(key, [string(key), "want up to 32 letters, digits and inner dashes"])
    - name: rule4
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-name"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r'^internal-'))))
        .map(key, [string(key), "AWS allows no name that starts with \"internal-\""])
    - name: rule5
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-scheme"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:internal|internet-facing)$')))
        .map(key, [string(key), "want internal or internet-facing"])
    - name: rule6
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-nlb-target-type"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:instance|ip)$')))
        .map(key, [string(key), "want instance or ip"])
    - name: rule7
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-subnets",
         "service.beta.kubernetes.io/aws-load-balancer-security-groups",
         "service.beta.kubernetes.io/aws-load-balancer-extra-security-groups"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each an ID or a Name tag"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !true))[0])
        .filter(fault, size(fault) > 2)
    - name: rule8
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-eip-allocations"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each an allocation ID"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:eipalloc-[0-9a-f]+)$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule9
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-private-ipv4-addresses",
         "service.beta.kubernetes.io/aws-load-balancer-ipv6-addresses"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each an IP address"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !((item.contains('.') ? item.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : item.contains(':')) &&
          (item.contains('::') ? item.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !item.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !item.contains(':') || item.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule10
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-private-ipv4-addresses"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r':'))))
        .map(key, [string(key), "want IPv4 addresses"])
    - name: rule11
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-ip-address-type"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:ipv4|dualstack)$')))
        .map(key, [string(key), "want ipv4 or dualstack"])
    - name: rule12
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-ipv6-addresses"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r'(^|,)[\s\v\x85\pZ]*\d+\.'))))
        .map(key, [string(key), "want IPv6 addresses"])
    - name: rule13
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-enable-prefix-for-ipv6-source-nat",
         "service.beta.kubernetes.io/aws-load-balancer-inbound-sg-rules-on-private-link-traffic",
         "service.beta.kubernetes.io/aws-load-balancer-enable-icmp-for-path-mtu-discovery"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:on|off)$')))
        .map(key, [string(key), "want on or off"])
    - name: rule14
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-source-nat-ipv6-prefixes"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a CIDR range or auto_assigned"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !((item.matches(r'^[^/]+/(0|[1-9]\d{0,2})$') && [item.split('/')[0]].all(address,
          int(item.split('/')[1]) <= (address.contains(':') ? 128 : 32) && ((address.contains('.') ? address.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : address.contains(':')) &&
          (address.contains('::') ? address.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !address.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !address.contains(':') || address.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$'))))) || item.matches(r'(?i)^(?:auto_assigned)$'))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule15
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags",
         "service.beta.kubernetes.io/aws-load-balancer-attributes",
         "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes",
         "service.beta.kubernetes.io/aws-load-balancer-target-node-labels"].filter(key, key in variables.checked) +
        variables.checked.filter(key, key.startsWith("service.beta.kubernetes.io/aws-load-balancer-listener-attributes.")) +
        variables.checked.filter(key, key.startsWith("service.beta.kubernetes.io/aws-load-balancer-target-group-attributes.")))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:[,\s\v\x85\pZ]*[^,=\s\v\x85\pZ][^,]*(,[\s\v\x85\pZ]*([^,=\s\v\x85\pZ][^,]*)?)*)$')))
        .map(key, [string(key), "want comma-separated key=value pairs"])
    - name: rule16
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r'(^|,)[\s\v\x85\pZ]*([Aa][Ww][Ss]:|fairlead\.dev/)'))))
        .map(key, [string(key), "a key that starts with aws: or fairlead.dev/ is reserved"])
    - name: rule17
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r'(^|,)[\s\v\x85\pZ]*[^,=\s\v\x85\pZ][^,=]{127,}[^,=\s\v\x85\pZ]'))))
        .map(key, [string(key), "AWS allows keys of up to 128 characters"])
    - name: rule18
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-additional-resource-tags"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (true && !text.matches(r'=[\s\v\x85\pZ]*[^,\s\v\x85\pZ][^,]{255,}[^,\s\v\x85\pZ]'))))
        .map(key, [string(key), "AWS allows values of up to 256 characters"])
    - name: rule19
      expression: |-
        (["service.beta.kubernetes.io/load-balancer-source-ranges"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a CIDR range"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^[^/]+/(0|[1-9]\d{0,2})$') && [item.split('/')[0]].all(address,
          int(item.split('/')[1]) <= (address.contains(':') ? 128 : 32) && ((address.contains('.') ? address.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : address.contains(':')) &&
          (address.contains('::') ? address.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !address.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !address.contains(':') || address.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule20
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-security-group-prefix-lists"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a prefix list's ID"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:pl-[0-9a-f]+)$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule21
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-manage-backend-security-group-rules",
         "service.beta.kubernetes.io/aws-load-balancer-disable-nlb-sg",
         "service.beta.kubernetes.io/aws-load-balancer-enable-tcp-udp-listener",
         "service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled",
         "service.beta.kubernetes.io/aws-load-balancer-access-log-enabled",
         "service.beta.kubernetes.io/aws-load-balancer-multi-cluster-target-group",
         "service.beta.kubernetes.io/aws-load-balancer-connection-draining-enabled",
         "fairlead.dev/endpoint-service",
         "fairlead.dev/endpoint-service-acceptance-required"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, lower.matches(r'^(?:true|false|t|f|1|0)$'))))
        .map(key, [string(key), "want true or false"])
    - name: rule22
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-ssl-cert"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a certificate's ARN"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:arn:\S+)$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule23
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-ssl-ports"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a Service port's number or name, or *"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !true))[0])
        .filter(fault, size(fault) > 2)
    - name: rule24
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-ssl-negotiation-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:[A-Za-z0-9_.-]+)$')))
        .map(key, [string(key), "want a security policy's name"])
    - name: rule25
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-alpn-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:HTTP1Only|HTTP2Only|HTTP2Optional|HTTP2Preferred|None)$')))
        .map(key, [string(key), "want HTTP1Only, HTTP2Only, HTTP2Optional, HTTP2Preferred or None"])
    - name: rule26
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-quic-enabled-ports"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a Service port's number or name"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !true))[0])
        .filter(fault, size(fault) > 2)
    - name: rule27
      expression: |-
        (variables.checked.filter(key, key.startsWith("service.beta.kubernetes.io/actions.")))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:(?s)\{.*("forward"|\\u).*\})$')))
        .map(key, [string(key), "want a forward action, in JSON"])
    - name: rule28
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-proxy-protocol"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:\*)$')))
        .map(key, [string(key), "want *"])
    - name: rule29
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-proxy-protocol-per-target-group"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a port number"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^[+-]?0*[0-9]{1,18}$') && int(item) >= 1 && int(item) <= 65535)))[0])
        .filter(fault, size(fault) > 2)
    - name: rule30
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-protocol"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:TCP|HTTP|HTTPS|SSL)$')))
        .map(key, [string(key), "want TCP, HTTP, HTTPS or SSL"])
    - name: rule31
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-path"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:/\S*)$')))
        .map(key, [string(key), "want a path that starts with /"])
    - name: rule32
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-success-codes"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:\d{3}(\s*[,-]\s*\d{3})*,?)$')))
        .map(key, [string(key), "want status codes such as 200,204 or 200-299"])
    - name: rule33
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 5 && int(text) <= 300)))
        .map(key, [string(key), "want a number from 5 to 300"])
    - name: rule34
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 2 && int(text) <= 120)))
        .map(key, [string(key), "want a number from 2 to 120"])
    - name: rule35
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-healthcheck-healthy-threshold",
         "service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 2 && int(text) <= 10)))
        .map(key, [string(key), "want a number from 2 to 10"])
    - name: rule36
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 1 && int(text) <= 4000)))
        .map(key, [string(key), "want a number from 1 to 4000"])
    - name: rule37
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-connection-draining-timeout"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 1 && int(text) <= 3600)))
        .map(key, [string(key), "want a number from 1 to 3600"])
    - name: rule38
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-access-log-emit-interval"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:5|60)$')))
        .map(key, [string(key), "want 5 or 60"])
    - name: rule39
      expression: |-
        (["service.beta.kubernetes.io/aws-load-balancer-minimum-load-balancer-capacity"].filter(key, key in variables.checked))
        .map(key, [string(key), "want CapacityUnits=N"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^(?:CapacityUnits[\s\v\x85\pZ]*=[\s\v\x85\pZ]*)') && [item.substring(size(item.find(r'^(?:CapacityUnits[\s\v\x85\pZ]*=[\s\v\x85\pZ]*)')))].all(rest, (rest.matches(r'^[+-]?0*[0-9]{1,18}$') && int(rest) >= 0 && int(rest) <= 2147483647)))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule40
      expression: |-
        (["fairlead.dev/endpoint-service-allowed-principals"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each *, or the ARN of an account's root, a user or a role, without a path"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:\*|arn:[a-z-]+:iam::\d{12}:(root|(user|role)/[\w+=.@-]+))$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule41
      expression: |-
        (["fairlead.dev/endpoint-service-private-dns-name"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, (lower.matches(r'^(?:(\*\.)?)') && [lower.substring(size(lower.find(r'^(?:(\*\.)?)')))].all(rest, (((rest.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$') && !rest.matches(r'^(?:.{254,})$')) && !((rest.contains('.') ? rest.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : rest.contains(':')) &&
          (rest.contains('::') ? rest.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !rest.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !rest.contains(':') || rest.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))) && !rest.matches(r'^(?:[^.]*)$')))))))
        .map(key, [string(key), "want a domain name"])
    - name: rule42
      expression: |-
        (["fairlead.dev/tls-secret"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each the name of a Secret in the Service's namespace"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$') && !item.matches(r'^(?:.{254,})$'))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule43
      expression: |-
        (["fairlead.dev/deletion-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:Delete|Retain)$')))
        .map(key, [string(key), "want Delete or Retain"])
    - name: rule44
      expression: |-
        (["fairlead.dev/shared-load-balancer"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$')))
        .map(key, [string(key), "want GROUP or NAMESPACE/GROUP, in lower-case letters, digits and dashes"])
    - name: rule45
      expression: |-
        (["fairlead.dev/allowed-namespaces"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a namespace or *"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?|\*)$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule46
      expression: |-
        (["fairlead.dev/replacement-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:Refuse|Overlap)$')))
        .map(key, [string(key), "want Refuse or Overlap"])
    - name: rule47
      expression: |-
        (["fairlead.dev/replacement-overlap"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, (lower.matches(r'^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|[u\x{b5}\x{3bc}]s|ms|s|m|h))+)$') && (!lower.startsWith('-') || !lower.matches(r'[^.0-9]0*[1-9]') && duration(lower) == duration('0s'))))))
        .map(key, [string(key), "want a duration such as 30m or 2h"])
    - name: faults
      expression: |-
        [] +
        variables.rule1 +
        variables.rule2 +
        variables.rule3 +
        variables.rule4 +
        variables.rule5 +
        variables.rule6 +
        variables.rule7 +
        variables.rule8 +
        variables.rule9 +
        variables.rule10 +
        variables.rule11 +
        variables.rule12 +
        variables.rule13 +
        variables.rule14 +
        variables.rule15 +
        variables.rule16 +
        variables.rule17 +
        variables.rule18 +
        variables.rule19 +
        variables.rule20 +
        variables.rule21 +
        variables.rule22 +
        variables.rule23 +
        variables.rule24 +
        variables.rule25 +
        variables.rule26 +
        variables.rule27 +
        variables.rule28 +
        variables.rule29 +
        variables.rule30 +
        variables.rule31 +
        variables.rule32 +
        variables.rule33 +
        variables.rule34 +
        variables.rule35 +
        variables.rule36 +
        variables.rule37 +
        variables.rule38 +
        variables.rule39 +
        variables.rule40 +
        variables.rule41 +
        variables.rule42 +
        variables.rule43 +
        variables.rule44 +
        variables.rule45 +
        variables.rule46 +
        variables.rule47
  validations:
    - expression: size(variables.faults) == 0
      message: |-
        Fairlead cannot use an annotation's value, so the Service was not saved and its traffic is unchanged. Correct it
      messageExpression: |-
        "Fairlead cannot use an annotation's value, so the Service was not saved and its traffic is unchanged. Correct it: " +
        [0,1,2,3,4].filter(i, i < size(variables.faults)).map(i, variables.faults[i]).map(fault, fault[0] + ': ' +
          strings.quote(size(variables.annotations[fault[0]]) > 100 ? variables.annotations[fault[0]].substring(0, 100) + '...' : variables.annotations[fault[0]]).findAll(r'[^\pC\p{Zl}\p{Zp}]+').join('?') + ': ' +
          (size(fault) > 2 && fault[2] != '' ? 'cannot use ' + strings.quote(size(fault[2]) > 100 ? fault[2].substring(0, 100) + '...' : fault[2]).findAll(r'[^\pC\p{Zl}\p{Zp}]+').join('?') + '; ' : '') +
          fault[1]).join('; ') +
        (size(variables.faults) > 5 ? '; and ' + string(size(variables.faults) - 5) + ' more' : '')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairlead-annotation-hints
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  policyName: fairlead-annotation-hints
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairlead-annotation-values
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  policyName: fairlead-annotation-values
  validationActions: [Deny]
