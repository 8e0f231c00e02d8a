# Lets Fairlead read the Secrets of one namespace, for fairlead.dev/tls-secret. See docs/tls.md.
#   kubectl apply --namespace=shop -f manifests/tls-secrets.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlead-tls-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
    # To grant only some, list them:
    # resourceNames: [web-tls]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlead-tls-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairlead-tls-secrets
subjects:
  - kind: ServiceAccount
    namespace: kube-system
    name: fairlead
