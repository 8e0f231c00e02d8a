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
