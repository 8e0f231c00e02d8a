# cert-manager writes this certificate to the Secret web-tls, and renews it there.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: web
spec:
  secretName: web-tls
  dnsNames: [www.example.com]
  issuerRef:
    kind: ClusterIssuer
    name: letsencrypt
