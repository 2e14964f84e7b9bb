title: "Manifests: the rehearsal"
rules:
  - name: image-rejects
    severity: error
    summary: The program itself does not work with this manifest.
    explanation: |
      In the rehearsal it exited, failed its probes, or did not do its work. The message has its own error.
      A program stops at its first fault, so correcting one can reveal the next.
  - name: image-inconclusive
    severity: warning
    summary: A pod fails the rehearsal with or without the change.
    explanation: |
      Either it needs something that a rehearsal cannot reach, or it is broken and has not restarted since. The pods
      that start after it were not rehearsed. Lint's own findings still apply.
  - name: image-not-asked
    severity: info
    summary: Lint could not rehearse.
    explanation: |
      The image is not on the node, or lint does not run as root on a node. The findings from the catalog still apply.
  - name: not-rehearsed
    severity: info
    summary: The rehearsal could not show this part.
    explanation: |
      A rehearsal reaches nothing outside itself, such as an OIDC issuer, a webhook, a KMS plugin or an external
      etcd. The real pod's proof and undo cover those.
