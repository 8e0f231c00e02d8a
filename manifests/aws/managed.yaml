# Written by "make generate" from charts/fairlead. Do not edit.
# Apply a copy that names your image. It needs the ConfigMap kube-system/fairlead-cloud-config: see docs/install.md.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlead
      app.kubernetes.io/instance: "fairlead"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead-metrics-reader
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Whether a Service has ready endpoints, for its condition LoadBalancerServing.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # The default cluster ID, and --adoption-namespace-selector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [fairlead.dev]
    resources: [firewallrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [firewallrules/status]
    verbs: [patch]
  - apiGroups: [fairlead.dev]
    resources: [targetgroupbindings]
    verbs: [get, list, watch, patch]
  - apiGroups: [fairlead.dev]
    resources: [targetgroupbindings/status]
    verbs: [patch]
  # Confirming that a binding's Service is gone.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  # Pods as targets, and their readiness gate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # The AWS Load Balancer Controller's bindings: whose gates and rules are whose.
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  # Checking who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fairlead
subjects:
  - kind: ServiceAccount
    namespace: kube-system
    name: fairlead
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
rules:
  # Leader election, and the records of what Fairlead owns, whose names are not known in advance.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairlead
subjects:
  - kind: ServiceAccount
    namespace: kube-system
    name: fairlead
---
apiVersion: v1
kind: Service
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  clusterIP: None # Each replica is scraped by itself.
  selector:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
  ports:
    - name: https
      port: 10258
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: kube-system
  name: fairlead
  labels:
    app.kubernetes.io/name: fairlead
    app.kubernetes.io/instance: "fairlead"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlead
      app.kubernetes.io/instance: "fairlead"
  # A version that fails just after it starts must not replace every replica.
  minReadySeconds: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: fairlead
        app.kubernetes.io/name: fairlead
    spec:
      serviceAccountName: fairlead
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fairlead
          image: localhost/fairlead:dev
          imagePullPolicy: IfNotPresent
          args:
            - --cloud-provider=aws
            - --controllers=service-class-controller,firewall-rule-controller,target-group-binding-controller
            - --leader-elect=true
            - --secure-port=10258
            - --authentication-skip-lookup=true
            - --profiling=false
            - --cloud-config=/etc/fairlead/cloud.conf
          envFrom:
            - configMapRef:
                name: fairlead-env
                optional: true
          ports:
            - name: https
              containerPort: 10258
          # The port opens once the cloud has accepted the credentials.
          startupProbe:
            httpGet:
              scheme: HTTPS
              port: https
              path: /healthz
            timeoutSeconds: 5
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              scheme: HTTPS
              port: https
              path: /healthz
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              scheme: HTTPS
              port: https
              path: /healthz
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cloud
              mountPath: /etc/fairlead
              readOnly: true
      volumes:
        - name: cloud
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap:
                  items:
                  - key: cloud.conf
                    path: cloud.conf
                  name: fairlead-cloud-config
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: fairlead
                    app.kubernetes.io/instance: "fairlead"
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
