title: "Manifests: paths, and the files that flags name"
rules:
  - name: path-unmounted
    severity: error
    summary: A flag names a file that the container cannot see.
    explanation: |
      The container sees only what its volume mounts provide. Add a hostPath volume and a mount. It
      is a warning when the file is optional, or when the image's tag is no version and the file may
      be built in.
  - name: path-unwritable
    severity: error
    summary: An output path has no writable mount.
    explanation: |
      A read-only mount stops the component. With no mount the output stays in the container and is
      lost with it: a warning for an audit log, and an error for etcd's data.
  - name: path-missing
    severity: error
    summary: A file that a flag names is not on the node.
    explanation: |
      The mount is there, but the file behind it is missing or is a directory. A running component
      may have read it long ago, and fails at its next start. Not checked with `--offline`.
  - name: path-unreadable
    severity: warning
    summary: A file that a flag names could not be examined.
    explanation: |
      Most keys and configuration files can be read only by root.
  - name: hostpath-type
    severity: error
    summary: A hostPath is not what its type says.
    explanation: |
      The kubelet does not start the pod, and logs "hostPath type check failed". Not checked with
      `--offline`.
  - name: certificate-expired
    severity: error
    summary: A certificate has expired, or is not yet valid.
    explanation: |
      It is an error when the component is of no use without it: a serving certificate, the client
      certificate for etcd or in a kubeconfig, or their authority. Not checked with `--offline`.
  - name: certificate-invalid
    severity: error
    summary: A certificate cannot be read, or does not match its key.
    explanation: |
      The component exits at once. Not checked with `--offline`.
  - name: config-invalid
    severity: error
    summary: A configuration file is not valid YAML.
    explanation: |
      This rule and the next three cover the scheduler's `--config`, and the API server's audit,
      encryption, admission, authentication, authorization, egress and tracing files. With
      `--offline`, they need `--root`.
  - name: config-version
    severity: error
    summary: The release does not read this apiVersion or kind.
    explanation: |
      The component exits at once. The hint lists the versions that it reads.
  - name: config-field
    severity: error
    summary: A configuration file has an unknown or repeated field, or lacks a vital one.
    explanation: |
      Most formats are read strictly, and stop the component. Where the release ignores the field,
      as in an audit policy, this is a warning.
  - name: config-value
    severity: error
    summary: The API server refuses a value in a configuration file.
    explanation: |
      The message is from the validation in Kubernetes' own libraries, as of the newest release in the catalog.
      Of the settings of single plugins, only PodSecurity's are checked.
  - name: scheduler-plugin-unknown
    severity: error
    summary: The scheduler has no such plugin.
    explanation: |
      The scheduler exits when a profile enables a plugin that it lacks. For an image that is not
      from registry.k8s.io, a name that upstream never had is only a warning.
