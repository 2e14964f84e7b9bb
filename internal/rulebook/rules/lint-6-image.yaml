title: "Manifests: the image's own verdict"
rules:
  - name: image-rejects
    severity: error
    summary: The image itself refuses the manifest's flags.
    explanation: |
      On a node that has the image, kubestep starts its program once with the manifest's flags, no
      network and nothing writable. The message is the program's own. A program stops at its first
      unknown flag, so correcting one can reveal the next.
  - name: image-inconclusive
    severity: warning
    summary: The image neither accepted nor refused the flags.
    explanation: |
      The isolated container ended, or hung, for a reason that names none of the manifest's flags. The cause
      may be the isolation, or the image may be broken. The catalog's findings stand.
  - name: image-not-asked
    severity: info
    summary: The image could not be asked.
    explanation: |
      The image is not on the node, or the container runtime cannot be reached. The catalog's
      findings stand.
