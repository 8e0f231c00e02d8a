{{/* Whether a controller runs, as --controllers decides it. It takes the root, the controller's names, and whether * covers it. */}}
{{- define "fairlead.runs" -}}
{{- $entries := include "fairlead.controllers" .root | default "*" | splitList "," }}
{{- $runs := and .byDefault (has "*" $entries) }}
{{- range reverse $entries }}
{{- if has (trimPrefix "-" .) $.names }}{{ $runs = not (hasPrefix "-" .) }}{{ end }}
{{- end }}
{{- if $runs }}true{{ end }}
{{- end }}

{{/* CEL that says whether a Service is this release's. It takes the root, and the Service's name in CEL. */}}
{{- define "fairlead.serves" -}}
{{- $classes := list }}
{{- if include "fairlead.runs" (dict "root" .root "names" (list "service-class-controller") "byDefault" true) }}
{{- $classes = include "fairlead.classes" .root | fromYamlArray | default (list "fairlead.dev/load-balancer") }}
{{- end }}
{{- $classless := "false" }}
{{- if include "fairlead.runs" (dict "root" .root "names" (list "service-lb-controller" "service") "byDefault" true) }}
{{- $classless = "true" }}
{{- else if include "fairlead.runs" (dict "root" .root "names" (list "external-service-controller") "byDefault" false) }}
{{- $classless = printf "%s.metadata.?annotations[?'service.beta.kubernetes.io/aws-load-balancer-type'].orValue('') in ['external', 'nlb-ip']" .service }}
{{- end }}
{{- printf "%s.spec.?type.orValue('') == 'LoadBalancer' && (has(%[1]s.spec.loadBalancerClass) ? %[1]s.spec.loadBalancerClass in %s : %s)" .service (toJson $classes) $classless }}
{{- end }}

{{/* Fails if extraArgs has one of some flags, since a policy would then disagree with the controller. */}}
{{- define "fairlead.requireValuesFor" -}}
{{- range $arg := .root.Values.extraArgs }}
{{- $value := get $.flags ($arg | splitList "=" | first | trimPrefix "--" | replace "_" "-") }}
{{- if $value }}{{ fail (printf "%s cannot follow %s in extraArgs: set %s instead" $.option $arg $value) }}{{ end }}
{{- end }}
{{- end }}
