title: "Manifests: flags"
rules:
  - name: flag-spelling
    severity: error
    summary: An argument is not written as the program expects.
    explanation: |
      The program gets each item as it is written, since no shell reads it first. `--flag value` in one item is one
      unknown flag, quotes inside an item become part of the value, and an item indented too far joins the one above.
      Text pasted from a web page can bring dashes that are not hyphens, and invisible characters. A damaged name or
      file path is an error; another damaged value is a warning.
  - name: flag-value
    severity: error
    summary: A flag's value has the wrong type, or is not one of its choices.
    explanation: |
      The component refuses to start. Some values depend on the release: `--show-hidden-metrics-for-version` must name
      the previous minor, so it must change with every minor upgrade. A wrong choice for a feature that is switched
      off is only a warning.
  - name: flag-duplicate
    severity: error
    summary: A flag or gate is given twice.
    explanation: |
      Lists such as `--enable-admission-plugins` add up. For other flags the last value wins without
      a message, which is a warning. The API server refuses a repeated authorization mode or
      service account issuer.
  - name: flag-missing
    severity: error
    summary: A required flag is absent.
    explanation: |
      The component needs the flag always, as the API server needs `--etcd-servers`, or because of
      another, as `--oidc-issuer-url` needs `--oidc-client-id`.
  - name: flag-conflict
    severity: error
    summary: Two settings exclude each other.
    explanation: |
      The component refuses them together. Examples are `--authorization-config` with
      `--authorization-mode`, an etcd flag with its `ETCD_` variable, and an experimental etcd flag
      with its new form.
  - name: argument-stray
    severity: error
    summary: An argument is not a flag.
    explanation: |
      The control-plane programs take only flags. A boolean's value must be joined to it:
      `--profiling` followed by the item `false` leaves `false` over.
  - name: argument-opaque
    severity: info
    summary: Some arguments cannot be seen in the manifest.
    explanation: |
      Lint understands `sh -c`, `go-runner`, `env` and `$(VAR)`. It cannot know a value that comes from `valueFrom`,
      from a command substitution, from a script in the image or from etcd's `--config-file`, and says so.
