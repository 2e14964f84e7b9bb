title: "Manifests: files and YAML"
rules:
  - name: manifest-invalid
    severity: error
    skippable: false
    summary: The kubelet cannot read the file as a pod.
    explanation: |
      The file is not valid YAML or JSON, is not a v1 Pod, has a value of the wrong type, or is no
      regular file of at most 10 MiB. The kubelet ignores such a file, and stops the pod that it
      used to define. Common causes are a tab, lost indentation, and an item that ends in a colon,
      such as `- --oidc-groups-prefix=oidc:`, which YAML reads as a map unless it is quoted.
  - name: pod-duplicate
    severity: error
    skippable: false
    summary: Two files define one pod.
    explanation: |
      The kubelet reads every file in the directory whose name does not start with a dot, whatever
      its extension. When two define the same pod, the one that sorts last wins without a message,
      so `kube-apiserver.yaml.bak` overrides `kube-apiserver.yaml`. Move the copy out of the
      directory. The pod then stops for up to 20 s, until the kubelet lists the directory again.
