title: "Manifests: the pod"
rules:
  - name: pod-invalid
    severity: error
    summary: The kubelet's validation rejects the pod.
    explanation: |
      The file decodes, but a container has no name or image, a name is used twice, or a field has a
      value that it cannot have. The kubelet ignores the file, and stops the pod that it used to define.
  - name: mount-without-volume
    severity: error
    summary: A volume mount names no volume.
    explanation: |
      The kubelet rejects the pod. Each item of `volumeMounts` needs an item of `spec.volumes` with
      the same name.
  - name: probe-address
    severity: error
    summary: A probe uses an address on which the component does not listen.
    explanation: |
      Its port, host or scheme disagrees with the flags. The component starts, and the kubelet kills
      it minutes later. For a readiness probe this is a warning: the pod only stays unready.
  - name: probe-refused
    severity: error
    summary: The component will refuse a probe.
    explanation: |
      The kubelet's probes carry no credentials. The API server answers 401 with `--anonymous-auth=false`
      or the authorization mode `AlwaysAllow`, and 403 without RBAC or for a path that is no health check.
      It is then killed about four minutes after each start. From 1.32, `--authentication-config` can allow
      anonymous requests for `/livez` and `/readyz` alone, in place of `--anonymous-auth`.
  - name: pod-network
    severity: error
    summary: The pod is written for the node's network, and lacks `hostNetwork`.
    explanation: |
      Its probes ask an address of the node, where nothing listens. Its own 127.0.0.1 is not etcd's either.
  - name: memory-too-small
    severity: error
    summary: An amount of memory is too small for any container.
    explanation: |
      `512m` is half a byte; mebibytes are `512Mi`. For a request it is a warning.
  - name: program-missing
    severity: error
    summary: The image does not hold the program that the container runs.
    explanation: |
      The command is misspelled, or the image is another component's. A near name in a vendor's image is a warning.
  - name: registry-frozen
    severity: warning
    summary: The image is to come from Kubernetes' former registry.
    explanation: |
      It has had no new images since April 2023, and only a redirect may still serve them.
  - name: api-reference
    severity: error
    summary: A static pod refers to an API object.
    explanation: |
      From 1.34 the kubelet rejects a static pod that uses a Secret, ConfigMap, service account or
      volume claim. It is an error when the node's control plane is at, or is going to, 1.34 or
      later, and a warning otherwise.
  - name: pod-uid
    severity: warning
    summary: The manifest sets metadata.uid.
    explanation: |
      The kubelet normally derives a static pod's UID from its content, and replaces the pod when that changes. A
      fixed UID prevents that. Delete the field.
  - name: pull-policy
    severity: warning
    summary: With this pull policy, pulling the image beforehand does not help.
    explanation: |
      With `imagePullPolicy: Always`, which is the default for the tag `latest`, the kubelet asks the
      registry at every start. The component then stays down for as long as the registry does.
