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
