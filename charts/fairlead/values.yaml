# digitalocean or aws. Required.
cloud: ""

# control-plane: the cluster's cloud-controller-manager, as a DaemonSet on its control-plane nodes.
# managed: a Deployment beside the controller of DOKS or EKS, for Services with a class only.
mode: control-plane

image:
  # Where you pushed the result of `make image`. Required, with a tag or a digest.
  repository: ""
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

digitalocean:
  # An existing Secret with the API token. Changing the token needs no restart.
  tokenSecret:
    name: digitalocean
    key: access-token
  # Empty ones take the defaults of docs/digitalocean.md.
  region: ""
  clusterID: ""
  vpcID: ""
  # For new load balancers whose Service names no type: REGIONAL or REGIONAL_NETWORK.
  defaultType: ""
  # kube-proxy, or node-port where the nodes do not answer on port 10256, as with k3s.
  defaultHealthCheck: ""
  # The firewall to manage, and the droplet tags that it applies to. Set both or neither.
  firewall:
    name: ""
    tags: []

aws:
  # The text of the cloud config: --set-file aws.cloudConfig=cloud.conf
  cloudConfig: ""
  # Or an existing ConfigMap with the key cloud.conf. With neither, instance metadata serves,
  # which needs mode: control-plane.
  cloudConfigMap: ""
  # A role to assume with the ServiceAccount's token (IRSA). It needs no webhook, so it works
  # before the nodes are initialized.
  roleARN: ""

  # Does the AWS Load Balancer Controller's work for Services and TargetGroupBindings. It adds the class
  # service.k8s.aws/nlb, two controllers and their permissions, and makes the default scheme internal.
  # Follow docs/migrate-aws.md first.
  replaceLoadBalancerController: false
  # With that in mode managed, refuses a new Service that the cluster's own controller would make
  # public without being asked to. It needs Kubernetes 1.30.
  refuseUnstatedScheme: true

  # What a new Service without a type gets: nlb or classic. Empty means nlb.
  defaultLoadBalancerKind: ""
  # These have the names that they have in that controller's chart. Empty ones set no flag: see docs/aws.md.
  clusterName: ""
  # internal or internet-facing.
  defaultLoadBalancerScheme: ""
  # instance or ip.
  defaultTargetType: ""
  defaultSSLPolicy: ""
  defaultTags: {}
  externalManagedTags: []
  backendSecurityGroup: ""
  # These three are true or false.
  enableBackendSecurityGroup:
  enableManageBackendSecurityGroupRules:
  disableRestrictedSecurityGroupRules:
  # As in team=edge,tier=web.
  serviceTargetENISGTags: ""
  maxTargetsPerTargetGroup: 0

# Where to reach the API server. By default that is the Service "kubernetes", which works only
# once kube-proxy or its replacement runs. The host must be in the API server's certificate.
apiServer:
  host: ""
  port: 6443

# Replaces the mode's --controllers, which aws.replaceLoadBalancerController adds to.
# Mode managed has no permission for the node controllers.
controllers: []
# The classes to serve. Empty means fairlead.dev/load-balancer.
loadBalancerClasses: []
# A label selector for the namespaces that may adopt load balancers. Empty means all.
adoptionNamespaceSelector: ""
# Lets Fairlead read Secrets, for fairlead.dev/tls-secret: see docs/tls.md.
tlsSecrets:
  # Empty means none, and ["*"] all. Each namespace must exist.
  namespaces: []
# A duration such as 90s. Empty means the cloud's default.
driftInterval: ""

# Policies that the API server runs, with no webhook: see docs/admission.md.
admission:
  # Refuses bad annotation values at `kubectl apply`, and warns of misspelt keys. It needs Kubernetes 1.30.
  checkAnnotations: false
  # On AWS, adds Fairlead's readiness gate to the pods that are targets, in namespaces labelled
  # fairlead.dev/readiness-gate-inject=enabled. It needs Kubernetes 1.36. On 1.34 and 1.35, the API server needs
  # --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true.
  injectReadinessGates: false

# These come last, and so win. But a flag that takes a list is added to.
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

# Serves /healthz and /metrics. In mode control-plane it is a port of the node.
securePort: 10258

metrics:
  # ServiceAccounts that may read /metrics, as {name, namespace}.
  readers: []
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # The alerts of manifests/monitoring. Needs the Prometheus Operator.
  prometheusRule:
    enabled: false
    labels: {}

serviceAccount:
  # With false, the roles are bound to an existing one in the release's namespace.
  create: true
  # Empty means the release's name.
  name: ""
  annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  # No CPU limit: a throttled leader can lose its lease.
  limits:
    memory: 1Gi

priorityClassName: system-cluster-critical
podLabels: {}
podAnnotations: {}
nodeSelector: {}
# Added to those that the mode needs.
tolerations: []
# Replaces the mode's own: control-plane nodes, or replicas on different nodes.
affinity: {}
# For mode managed. One without a labelSelector selects Fairlead's pods.
topologySpreadConstraints: []
# For mode managed. Only the leader works.
replicas: 2
