# An example: workers take no connections, and reach only DNS and HTTPS outside private networks.
# Add your package mirror or model gateway if it has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ralphd-workers
  namespace: ralphd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: ralphd
    matchExpressions:
      - { key: ralphd.network, operator: NotIn, values: [allowlist] }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - { protocol: TCP, port: 443 }
---
# With network.mode = "allowlist", a worker makes no connection at all. ralphd makes the allowed ones for it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ralphd-allowlist
  namespace: ralphd
spec:
  podSelector:
    matchLabels:
      ralphd.network: allowlist
  policyTypes: [Ingress, Egress]
