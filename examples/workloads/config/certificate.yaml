# Needs cert-manager. Without it, put a certificate for this DNS name into the Secret
# yourself, and its CA into each caBundle in webhook.yaml.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: gangkit-workloads
  name: self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: gangkit-workloads
  name: webhook
spec:
  secretName: webhook-tls
  dnsNames: [webhook.gangkit-workloads.svc]
  issuerRef: {name: self-signed}
