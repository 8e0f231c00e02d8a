{{/* See _digitalocean.tpl. */}}
{{- define "fairlead.aws" -}}
{{- with .Values.aws }}
{{- if and .cloudConfig .cloudConfigMap }}
{{- fail "set aws.cloudConfig or aws.cloudConfigMap, not both" }}
{{- end }}
{{- $configMap := ternary .cloudConfigMap $.Release.Name (empty .cloudConfig) }}
{{- if and (not $configMap) (eq $.Values.mode "managed") }}
{{- fail "mode managed needs aws.cloudConfig or aws.cloudConfigMap: pods cannot count on instance metadata" }}
{{- end }}
{{- if $configMap }}
args:
  - --cloud-config=/etc/fairlead/cloud.conf
{{- end }}
{{- with .roleARN }}
env:
  AWS_ROLE_ARN: {{ . | quote }}
  AWS_WEB_IDENTITY_TOKEN_FILE: /etc/fairlead/web-identity-token
{{- end }}
files:
  {{- with $configMap }}
  - configMap:
      name: {{ . | quote }}
      items:
        - key: cloud.conf
          path: cloud.conf
  {{- end }}
  {{- if .roleARN }}
  - serviceAccountToken:
      audience: sts.amazonaws.com
      path: web-identity-token
  {{- end }}
{{- end }}
{{- end }}
