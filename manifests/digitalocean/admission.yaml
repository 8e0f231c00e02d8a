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
        (["service.beta.kubernetes.io/do-loadbalancer-tls-passthrough",
         "kubernetes.digitalocean.com/firewall-managed"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, lower.matches(r'^(?:true|false|t|f|1|0)$'))))
        .map(key, [string(key), "want true or false"])
    - name: rule2
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-sticky-sessions-type"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:none|cookies)$')))
        .map(key, [string(key), "want none or cookies"])
    - name: rule3
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-algorithm"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:round_robin|least_connections)$')))
        .map(key, [string(key), "want round_robin or least_connections"])
    - name: faults
      expression: |-
        [] +
        variables.rule1 +
        variables.rule2 +
        variables.rule3
    - name: keys
      expression: |-
        ["kubernetes.digitalocean.com/load-balancer-id",
         "service.beta.kubernetes.io/do-loadbalancer-name",
         "service.kubernetes.io/do-loadbalancer-disown",
         "service.beta.kubernetes.io/do-loadbalancer-type",
         "service.beta.kubernetes.io/do-loadbalancer-network",
         "service.beta.kubernetes.io/do-loadbalancer-network-stack",
         "service.beta.kubernetes.io/do-loadbalancer-ip",
         "service.beta.kubernetes.io/do-loadbalancer-subnet-uuid",
         "service.beta.kubernetes.io/do-loadbalancer-size-unit",
         "service.beta.kubernetes.io/do-loadbalancer-size-slug",
         "fairlead.dev/target-by",
         "service.beta.kubernetes.io/do-loadbalancer-hostname",
         "service.beta.kubernetes.io/do-loadbalancer-protocol",
         "service.beta.kubernetes.io/do-loadbalancer-http-ports",
         "service.beta.kubernetes.io/do-loadbalancer-tls-ports",
         "service.beta.kubernetes.io/do-loadbalancer-http2-ports",
         "service.beta.kubernetes.io/do-loadbalancer-http3-port",
         "service.beta.kubernetes.io/do-loadbalancer-tls-passthrough",
         "service.beta.kubernetes.io/do-loadbalancer-certificate-id",
         "service.beta.kubernetes.io/do-loadbalancer-certificate-name",
         "service.beta.kubernetes.io/do-loadbalancer-override-health-check",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-port",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-path",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-protocol",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-check-interval-seconds",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-response-timeout-seconds",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-unhealthy-threshold",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-healthy-threshold",
         "service.beta.kubernetes.io/do-loadbalancer-sticky-sessions-type",
         "service.beta.kubernetes.io/do-loadbalancer-sticky-sessions-cookie-name",
         "service.beta.kubernetes.io/do-loadbalancer-sticky-sessions-cookie-ttl",
         "service.beta.kubernetes.io/do-loadbalancer-redirect-http-to-https",
         "service.beta.kubernetes.io/do-loadbalancer-enable-proxy-protocol",
         "service.beta.kubernetes.io/do-loadbalancer-enable-backend-keepalive",
         "service.beta.kubernetes.io/do-loadbalancer-disable-lets-encrypt-dns-records",
         "service.beta.kubernetes.io/do-loadbalancer-http-idle-timeout-seconds",
         "service.beta.kubernetes.io/do-loadbalancer-allow-rules",
         "service.beta.kubernetes.io/do-loadbalancer-deny-rules",
         "service.beta.kubernetes.io/do-loadbalancer-algorithm",
         "kubernetes.digitalocean.com/firewall-managed",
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
        []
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
        [1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79]
    - name: typos
      expression: |-
        [[0, 0], [1, 1], [1, 0], [0, 1]]
    - name: ours
      expression: |-
        variables.unknown.filter(key, ["service.beta.kubernetes.io/do-loadbalancer-",
         "service.kubernetes.io/do-loadbalancer-",
         "kubernetes.digitalocean.com/",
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
          ["do-loadbalancer-"].filter(start, found[0].contains('/' + start))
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
          found[0].startsWith("fairlead.dev/endpoint-service") ? " (DigitalOcean has nothing like AWS PrivateLink, so the load balancer is reached at its own address)" :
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
        (["kubernetes.digitalocean.com/load-balancer-id",
         "service.beta.kubernetes.io/do-loadbalancer-subnet-uuid",
         "service.beta.kubernetes.io/do-loadbalancer-certificate-id"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, lower.matches(r'^(?:[a-z0-9-]{1,64})$'))))
        .map(key, [string(key), "want a UUID"])
    - name: rule2
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-name"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:[A-Za-z0-9]([A-Za-z0-9.-]{0,253}[A-Za-z0-9.])?)$')))
        .map(key, [string(key), "want up to 255 letters, digits, dots and dashes, starting with a letter or digit and not ending in a dash"])
    - name: rule3
      expression: |-
        (["service.kubernetes.io/do-loadbalancer-disown",
         "service.beta.kubernetes.io/do-loadbalancer-redirect-http-to-https",
         "service.beta.kubernetes.io/do-loadbalancer-enable-proxy-protocol",
         "service.beta.kubernetes.io/do-loadbalancer-enable-backend-keepalive",
         "service.beta.kubernetes.io/do-loadbalancer-disable-lets-encrypt-dns-records"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, lower.matches(r'^(?:true|false|t|f|1|0)$'))))
        .map(key, [string(key), "want true or false"])
    - name: rule4
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-type"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:REGIONAL|REGIONAL_NETWORK)$')))
        .map(key, [string(key), "want REGIONAL or REGIONAL_NETWORK"])
    - name: rule5
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-network"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:EXTERNAL|INTERNAL)$')))
        .map(key, [string(key), "want EXTERNAL or INTERNAL"])
    - name: rule6
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-network-stack"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:IPV4|DUALSTACK)$')))
        .map(key, [string(key), "want IPV4 or DUALSTACK"])
    - name: rule7
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-ip"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, ((text.contains('.') ? text.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : text.contains(':')) &&
          (text.contains('::') ? text.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !text.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !text.contains(':') || text.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))))
        .map(key, [string(key), "want an IP address"])
    - name: rule8
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-size-unit"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 0 && int(text) <= 200)))
        .map(key, [string(key), "want a number from 0 to 200"])
    - name: rule9
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-size-slug"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:lb-small|lb-medium|lb-large)$')))
        .map(key, [string(key), "want lb-small, lb-medium or lb-large"])
    - name: rule10
      expression: |-
        (["fairlead.dev/target-by"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:id|tag)$')))
        .map(key, [string(key), "want id or tag"])
    - name: rule11
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-hostname"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, [text.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, ((lower.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$') && !lower.matches(r'^(?:.{254,})$')) && !((lower.contains('.') ? lower.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : lower.contains(':')) &&
          (lower.contains('::') ? lower.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !lower.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !lower.contains(':') || lower.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))))))
        .map(key, [string(key), "want a host name"])
    - name: rule12
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-protocol"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:tcp|http|https|http2|http3)$')))
        .map(key, [string(key), "want tcp, http, https, http2 or http3"])
    - name: rule13
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-http-ports",
         "service.beta.kubernetes.io/do-loadbalancer-tls-ports",
         "service.beta.kubernetes.io/do-loadbalancer-http2-ports"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a port number"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^[+-]?0*[0-9]{1,18}$') && int(item) >= 1 && int(item) <= 65535)))[0])
        .filter(fault, size(fault) > 2)
    - name: rule14
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-http3-port",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-port"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 1 && int(text) <= 65535)))
        .map(key, [string(key), "want a port number"])
    - name: rule15
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-healthcheck-protocol"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:tcp|http|https)$')))
        .map(key, [string(key), "want tcp, http or https"])
    - name: rule16
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-healthcheck-check-interval-seconds",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-response-timeout-seconds"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 3 && int(text) <= 300)))
        .map(key, [string(key), "want a number from 3 to 300"])
    - name: rule17
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-healthcheck-unhealthy-threshold",
         "service.beta.kubernetes.io/do-loadbalancer-healthcheck-healthy-threshold"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 2 && int(text) <= 10)))
        .map(key, [string(key), "want a number from 2 to 10"])
    - name: rule18
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-sticky-sessions-cookie-ttl"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 1 && int(text) <= 2147483647)))
        .map(key, [string(key), "want a number from 1 to 2147483647"])
    - name: rule19
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-http-idle-timeout-seconds"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, (text.matches(r'^[+-]?0*[0-9]{1,18}$') && int(text) >= 30 && int(text) <= 600)))
        .map(key, [string(key), "want a number from 30 to 600"])
    - name: rule20
      expression: |-
        (["service.beta.kubernetes.io/do-loadbalancer-allow-rules",
         "service.beta.kubernetes.io/do-loadbalancer-deny-rules"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each ip:ADDRESS or cidr:RANGE"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, ![item.lowerAscii().replace('\u212a', 'k').replace('\u0130', 'i').replace('\u039c', '\u03bc')].all(lower, ((lower.matches(r'^(?:ip[\s\v\x85\pZ]*:[\s\v\x85\pZ]*)') && [lower.substring(size(lower.find(r'^(?:ip[\s\v\x85\pZ]*:[\s\v\x85\pZ]*)')))].all(rest, ((rest.contains('.') ? rest.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : rest.contains(':')) &&
          (rest.contains('::') ? rest.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !rest.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !rest.contains(':') || rest.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$'))))) || (lower.matches(r'^(?:cidr[\s\v\x85\pZ]*:[\s\v\x85\pZ]*)') && [lower.substring(size(lower.find(r'^(?:cidr[\s\v\x85\pZ]*:[\s\v\x85\pZ]*)')))].all(rest, (rest.matches(r'^[^/]+/(0|[1-9]\d{0,2})$') && [rest.split('/')[0]].all(address,
          int(rest.split('/')[1]) <= (address.contains(':') ? 128 : 32) && ((address.contains('.') ? address.matches(r'(^|:)((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}$') : address.contains(':')) &&
          (address.contains('::') ? address.matches(r'(?i)^([\da-f]{1,4}(:[\da-f]{1,4})*)?::(([\da-f]{1,4}:)*([\da-f]{1,4}|\d+\.[\d.]+))?$') && !address.matches(r'([^:]+:+){6}([^:]+:+[^:]|\d+\.)') :
          !address.contains(':') || address.matches(r'(?i)^([\da-f]{1,4}:){6}([\da-f]{1,4}:[\da-f]{1,4}|\d+\.[\d.]+)$')))))))))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule21
      expression: |-
        (["fairlead.dev/tls-secret"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each the name of a Secret in the Service's namespace"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !(item.matches(r'^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$') && !item.matches(r'^(?:.{254,})$'))))[0])
        .filter(fault, size(fault) > 2)
    - name: rule22
      expression: |-
        (["fairlead.dev/deletion-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:Delete|Retain)$')))
        .map(key, [string(key), "want Delete or Retain"])
    - name: rule23
      expression: |-
        (["fairlead.dev/shared-load-balancer"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'^(?:([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$')))
        .map(key, [string(key), "want GROUP or NAMESPACE/GROUP, in lower-case letters, digits and dashes"])
    - name: rule24
      expression: |-
        (["fairlead.dev/allowed-namespaces"].filter(key, key in variables.checked))
        .map(key, [string(key), "want a comma-separated list, each a namespace or *"] +
          [variables.annotations[key].split(',').map(item, item.trim()).filter(item, item != '')]
          .map(items, size(items) == 0 ? [''] : items.filter(item, !item.matches(r'^(?:[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?|\*)$')))[0])
        .filter(fault, size(fault) > 2)
    - name: rule25
      expression: |-
        (["fairlead.dev/replacement-policy"].filter(key, key in variables.checked))
        .filter(key, ![variables.annotations[key].trim()].all(text, text.matches(r'(?i)^(?:Refuse|Overlap)$')))
        .map(key, [string(key), "want Refuse or Overlap"])
    - name: rule26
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
        variables.rule26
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
