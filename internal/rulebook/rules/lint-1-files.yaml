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
  - name: limit-exceeded
    severity: error
    skippable: false
    summary: The input is too large to be checked.
    explanation: |
      The message names the limit. Each is far above what a real pod needs, so look for a template that
      repeats itself, or a flag that names the wrong file.
  - name: pod-duplicate
    severity: error
    skippable: false
    summary: Two files define one pod.
    explanation: |
      The kubelet reads every file in the directory whose name does not start with a dot, whatever
      its extension. When two define the same pod, the one that sorts last wins without a message,
      so `kube-apiserver.yaml.bak` overrides `kube-apiserver.yaml`. Move the copy out of the
      directory. The pod then stops for up to 20 s, until the kubelet lists the directory again.
  - name: file-stray
    severity: warning
    summary: A file in the manifests directory is not a pod.
    explanation: |
      The kubelet tries to decode every file whose name does not start with a dot, and logs an error
      for this one every 20 s. A damaged copy of a manifest is worse: if someone repairs it, it can
      override the real one. Move the file out of the directory.
  - name: document-extra
    severity: warning
    summary: The file has a second YAML document.
    explanation: |
      The kubelet reads the first document of a file and ignores the rest without a message.
      Give each pod a file of its own.
  - name: field-unknown
    severity: error
    summary: A field is misspelt, in the wrong case, or at the wrong depth.
    explanation: |
      The kubelet drops fields that a pod does not have, and field names are case-sensitive. The pod
      usually starts without the setting, so this is a warning. It is an error when the field is a
      volume's source, as in `hostpath:`, because the volume then becomes an empty directory.
  - name: key-duplicate
    severity: warning
    summary: A map has the same key twice.
    explanation: |
      The last one wins without a message. A second `volumeMounts:` replaces the first instead of
      adding to it, and a list item that lacks its `- ` overwrites the item before it.
