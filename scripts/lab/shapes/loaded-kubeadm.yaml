apiServer:
  extraArgs:
  - {name: audit-policy-file, value: /etc/kubernetes/audit.yaml}
  - {name: audit-log-path, value: /var/log/kubernetes/audit.log}
  - {name: audit-log-maxsize, value: "20"}
  - {name: audit-log-maxbackup, value: "1"}
  - {name: encryption-provider-config, value: /etc/kubernetes/encryption.yaml}
  extraVolumes:
  - {name: audit, hostPath: /etc/kubernetes/audit.yaml, mountPath: /etc/kubernetes/audit.yaml, readOnly: true, pathType: File}
  - {name: audit-log, hostPath: /var/log/kubernetes, mountPath: /var/log/kubernetes, pathType: DirectoryOrCreate}
  - {name: encryption, hostPath: /etc/kubernetes/encryption.yaml, mountPath: /etc/kubernetes/encryption.yaml, readOnly: true, pathType: File}
