# Offered to one other AWS account through PrivateLink. See docs/privatelink.md.
apiVersion: v1
kind: Service
metadata:
  name: privatelink
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
    # Serves a consumer in any zone from the targets of all zones.
    service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled: "true"
    # Lets the cluster's own pods reach it too.
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: preserve_client_ip.enabled=false
    fairlead.dev/endpoint-service: "true"
    # Who may ask for a connection. You then accept each one in AWS.
    fairlead.dev/endpoint-service-allowed-principals: arn:aws:iam::111111111111:root
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
