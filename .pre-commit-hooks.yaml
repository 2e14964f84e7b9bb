- id: kubestep-lint
  name: kubestep lint
  description: Find what would stop a Kubernetes static pod.
  language: system
  entry: kubestep lint --offline
  files: (^|/)(etcd|kube-apiserver|kube-controller-manager|kube-scheduler)\.(ya?ml|json)$
