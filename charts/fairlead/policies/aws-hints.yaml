# Written by "make generate" from the declarations of the annotations. Do not edit.
variables:
  - name: annotations
    expression: |-
      object.metadata.?annotations.orValue({})
  - name: before
    expression: |-
      oldObject != null && OLD_OBJECT_IS_FAIRLEADS ?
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
