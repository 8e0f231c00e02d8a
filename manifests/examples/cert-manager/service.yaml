# Terminates TLS on port 443 with the certificate in the Secret web-tls. Port 80 stays plain.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    fairlead.dev/tls-secret: web-tls
    # Only AWS reads this. Without it, every TCP port would speak TLS there.
    service.beta.kubernetes.io/aws-load-balancer-ssl-ports: "443"
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - name: http
      port: 80
      targetPort: 8080
    - name: https
      port: 443
      targetPort: 8080
