title: The stand-in
rules:
  - name: stand-in-steering
    severity: error
    skippable: false
    summary: This node cannot steer connections to a stand-in.
    explanation: |
      Steering needs Linux 5.9 or later with BPF, root, and permission to take a socket from another process.
      `kernel.yama.ptrace_scope=3` and some security policies deny that. Run without `--stand-in`.
  - name: stand-in-manifest
    severity: error
    skippable: false
    summary: No stand-in can be made from the API server's manifest.
    explanation: |
      The pod must be on the host's network, its flags must be readable and not inside a shell script, and its probes
      must ask the secure port over HTTP or TCP. Otherwise a copy could take the real server's port or audit log, or
      pass its probes on the real server's answers.
  - name: stand-in-sidecar
    severity: error
    summary: The API server's pod has other containers, which the stand-in would lack.
    explanation: |
      A second KMS plugin or tunnel would take the first one's socket or port, and the first one stops with the real
      pod, just when the stand-in serves. So the stand-in gets no sidecars. Skip this check if the API server works
      without them, as it does without a log shipper.
  - name: stand-in-memory
    severity: error
    summary: The node has too little memory for two API servers.
    explanation: |
      The node must have one and a half times the running server's resident memory available, since a server peaks
      while it fills its caches, and 100 MiB more, below which the kubelet evicts pods by default.
  - name: stand-in-conflict
    severity: error
    skippable: false
    summary: The old and the new API server cannot run side by side.
    explanation: |
      They must agree on their port and addresses, their etcd, their encryption configuration and the ranges for
      Services. They must be at most one minor apart, and of one minor if the StorageVersionAPI gate is on, because
      both would report their storage versions under one identity. Make such a change without `--stand-in`.
  - name: stand-in-encryption
    severity: error
    summary: The encryption configuration has changed since the API server started.
    explanation: |
      The stand-in would encrypt with a key that the running server may not have. Skip this check if the running
      server already has the key that now comes first, as when keys are rotated in two steps.
  - name: stand-in-minor
    severity: info
    summary: Two minors run side by side until the real API server is replaced.
    explanation: |
      Kubernetes supports that, as every cluster with several API servers goes through it. The stand-in adds its
      release's built-in roles and objects as it starts, and they stay if it is discarded, as after any rollback.
  - name: stand-in-audit-log
    severity: warning
    summary: The stand-in keeps an audit log of its own.
    explanation: |
      Two servers cannot share one log file, so beside `audit.log` the stand-in writes `audit.stand-in.log`, which
      stays on the node. It is a warning when the log goes to standard output or to a file inside the pod, since that
      is deleted with the pod.
  - name: stand-in-gap
    severity: warning
    summary: Some clients may wait or fail in spite of the stand-in.
    explanation: |
      With `--shutdown-send-retry-after` the old server answers connected clients with a request to wait. With
      `--peer-ca-file` other API servers may proxy to the stand-in's own port, until the real server next renews the
      identity lease that the two share.
