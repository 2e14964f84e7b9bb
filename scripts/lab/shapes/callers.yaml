apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: callers}
roleRef: {kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: callers}
spec:
  replicas: 1
  selector: {matchLabels: {app: callers}}
  template:
    metadata: {labels: {app: callers}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: caller
        image: registry.k8s.io/pause:3.10
        command: [/opt/tools/workload, call]
        volumeMounts: [{name: tools, mountPath: /opt/tools, readOnly: true}]
      volumes: [{name: tools, hostPath: {path: /opt/tools}}]
