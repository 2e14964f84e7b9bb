title: "Manifests: the target release"
rules:
  - name: flag-unknown
    severity: error
    summary: The release has no such flag.
    explanation: |
      The component exits at once. The flag is misspelt, belongs to another component, or came in a
      later release. If a vendor's build adds it, lint on a node learns that from the image; offline,
      put `# kubestep:ignore flag-unknown` on the line.
  - name: flag-removed
    severity: error
    summary: The flag has been removed.
    explanation: |
      The component exits at once. `--fix` renames etcd's experimental flags, and drops a flag whose
      value made no difference in the last release that had it, such as `--cloud-provider=external`
      on an API server. Any other value needs your decision.
  - name: flag-deprecated
    severity: warning
    summary: The flag still works, and is due to be removed.
    explanation: |
      The hint carries the component's own notice. `--fix` renames etcd's experimental flags from
      3.6 on; 3.5 does not know the new forms.
  - name: gate-unknown
    severity: error
    summary: The release has no such feature gate.
    explanation: |
      The component exits at once, whatever the gate is set to. Names are case-sensitive.
  - name: gate-removed
    severity: error
    summary: The feature gate has been removed.
    explanation: |
      The component exits at once, whatever the gate is set to. `--fix` drops a gate that is set to
      the value that it had by default in the last release that knew it.
  - name: gate-locked
    severity: error
    summary: The feature gate can no longer have this value.
    explanation: |
      The component exits at once. Deleting the entry changes behaviour, so `--fix` leaves it. Under
      `--emulated-version`, the emulated release's lock counts. It is a warning when the catalog has
      the lock only from an unofficial copy of the source.
  - name: gate-requirement
    severity: error
    summary: A feature gate is on, and what it needs is off.
    explanation: |
      Without its API, the component starts and never becomes ready. The version that a gate needs changes as the
      feature matures. Without another gate that it depends on, the component exits. A release that turns a gate on
      by default can bring this about with no change to the manifest.
  - name: gate-deprecated
    severity: warning
    summary: The feature gate is due to be removed.
    explanation: |
      It is deprecated (a warning), or locked to the value given (info). A later release will refuse it.
  - name: admission-plugin-unknown
    severity: error
    summary: The release has no such admission plugin.
    explanation: |
      The API server refuses an unknown plugin even in `--disable-admission-plugins`, where `--fix`
      drops one that has been removed. It never drops a plugin that is enabled.
  - name: api-group-unknown
    severity: error
    summary: The release has no such API group.
    explanation: |
      The API server refuses an unknown group in `--runtime-config`, even when it is set to false.
  - name: api-version-unknown
    severity: error
    summary: The release has no such version of an API group.
    explanation: |
      The API server refuses an unknown version in `--runtime-config`, even when it is set to false.
      `--fix` drops a removed version that is set to false.
  - name: controller-unknown
    severity: error
    summary: The release has no such controller.
    explanation: |
      The controller manager refuses an unknown name in `--controllers`. It is a warning for a
      release whose catalog entry was not made from a binary.
  - name: version-not-covered
    severity: info
    summary: The catalog does not have this release.
    explanation: |
      The rules that need no catalog still run, and on a node the image itself is asked.
      `kubestep version` lists the releases that are covered.
