title: "Doctor: why a static pod is down, or differs from its manifest"
rules:
  - name: manifest-missing
    severity: error
    summary: A control-plane component has no manifest on this node.
    explanation: |
      Its file was moved or deleted while the others stayed. kubestep keeps the manifests that it has
      replaced in its history, and kubeadm keeps its own under `/etc/kubernetes/tmp`.
  - name: flag-rejected
    severity: error
    summary: A component exits because of a flag or a feature gate.
    explanation: |
      This comes from the component's own log. Correct the flag with `kubestep edit NAME`.
  - name: file-missing
    severity: error
    summary: A component exits because it cannot find a file.
    explanation: |
      The path is wrong, the file is gone, or no volume brings it into the container. The hint says which.
  - name: port-in-use
    severity: error
    summary: A component exits because another process listens on its port.
    explanation: |
      The evidence names that process. It is often an older copy of the same component.
  - name: image-missing
    severity: error
    summary: A pod's image is not on the node.
    explanation: |
      The tag is wrong, the registry cannot be reached, or the kubelet lacks its credentials. The
      evidence has the kubelet's last attempt at pulling it.
  - name: pod-refused
    severity: error
    summary: The kubelet has not started a pod.
    explanation: |
      It could not mount a volume, create the sandbox or the container, or admit the pod. It logs a
      refused admission only once, so that line may have left the part of the journal that is read.
  - name: pod-crashed
    severity: error
    summary: A container exits, for a reason that kubestep does not know.
    explanation: |
      The evidence has its exit code and the last error in its log.
  - name: pod-unhealthy
    severity: error
    summary: A pod matches its manifest, but fails its own probes.
    explanation: |
      The kubelet restarts it if the liveness or startup probe goes on failing.
  - name: pod-starting
    severity: error
    summary: A pod is not up yet, and nothing shows that it will fail.
    explanation: |
      Its manifest changed within the last minute, or its container started within the last 30 s.
      It is an error so that exit code 0 always means that every pod is up.
  - name: pod-stale
    severity: error
    summary: A pod runs another image or command line than its manifest gives, or has no manifest.
    explanation: |
      The kubelet works, and has had time to act. It does not restart a pod whose tag has been moved
      to another image, nor one whose manifest fixes `metadata.uid`.
  - name: etcd-down
    severity: error
    summary: The API server fails because etcd does, or etcd has no quorum.
    explanation: |
      Leave the API server's manifest alone. It comes back by itself once etcd does.
  - name: apiserver-down
    severity: error
    summary: The controller manager or the scheduler fails because the API server does.
    explanation: |
      Both exit when they cannot renew their lease. They come back by themselves, after a back-off.
  - name: kubelet-awaiting-sync
    severity: error
    summary: The kubelet has reached no API server since it started.
    explanation: |
      Until it has, it starts static pods but stops none, so an old pod keeps the port that its successor needs. It is
      only a warning while every pod matches its manifest.
  - name: kubelet-misconfigured
    severity: error
    summary: The kubelet does not take its pods from the manifests directory.
    explanation: |
      Its `staticPodPath` is unset or names another directory, or its configuration does not parse.
  - name: runtime-down
    severity: error
    summary: The container runtime does not answer.
    explanation: |
      Containers keep running when containerd or CRI-O stops, so the control plane may be working, but kubestep cannot
      see it. Check the runtime with `systemctl status`.
  - name: run-under-way
    severity: info
    summary: kubestep is changing this node's manifests right now.
    explanation: |
      A pod that is down or differs from its manifest is probably the one that it is replacing.
