{{- if eq .Values.mode "control-plane" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "fairlead.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fairlead.labels" . | nindent 6 }}
  # A version that fails just after it starts must not replace every replica.
  minReadySeconds: 10
  template:
    {{- include "fairlead.pod" . | nindent 4 }}
      # The pod network and the cluster's DNS wait for the nodes that Fairlead initializes.
      hostNetwork: true
      dnsPolicy: Default
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Installers differ in the label's value.
              - matchExpressions:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
        {{- end }}
      tolerations:
        - key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
        - key: node.kubernetes.io/not-ready
          operator: Exists
        - key: node.cilium.io/agent-not-ready
          operator: Exists
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
        - key: node-role.kubernetes.io/etcd
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
