# scripts/dist runs this, and adds the Ansible collection.
version: 2
project_name: kubestep

before:
  hooks:
    - go run ./scripts/manpages bin/share

builds:
  - &build
    id: amd64
    main: ./cmd/kubestep
    env: [CGO_ENABLED=0, "GOFLAGS={{ .Env.DIST_GOFLAGS }}"]
    flags: [-buildvcs=true] # `kubestep version` reads the tag and the commit from there
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64_v1]
  - <<: *build
    id: others
    targets: [linux_arm64_v8.0, darwin_amd64_v1, darwin_arm64_v8.0]
    skip: '{{ isEnvSet "DIST_AMD64_ONLY" }}'

# A tagged commit has its tag's version. Any other sorts between that tag and the next, by its time.
snapshot:
  version_template: >-
    {{ if eq .Summary .Tag }}{{ .Version }}{{ else }}{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}.g{{ .ShortCommit }}{{ end }}

archives:
  - name_template: "kubestep_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files:
      - LICENSE
      - {src: bin/share/man, dst: man}
      - {src: bin/share/completions, dst: completions}

nfpms:
  - formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The kubestep authors
    license: Apache-2.0
    section: admin
    description: |-
      Upgrade a kubeadm control plane, one proved step at a time
      kubestep lints before it writes, changes one static pod at a time, proves
      that each came back before it touches the next, and undoes a step that fails.
    contents:
      - {src: bin/share/man/*, dst: /usr/share/man/man1/}
      - {src: bin/share/completions/kubestep.bash, dst: /usr/share/bash-completion/completions/kubestep}
      - {src: bin/share/completions/kubestep.fish, dst: /usr/share/fish/vendor_completions.d/kubestep.fish}
      - {src: bin/share/completions/_kubestep, dst: /usr/share/zsh/vendor-completions/_kubestep, packager: deb}
      - {src: bin/share/completions/_kubestep, dst: /usr/share/zsh/site-functions/_kubestep, packager: rpm}
      - {src: LICENSE, dst: /usr/share/doc/kubestep/copyright, packager: deb}
      - {src: LICENSE, dst: /usr/share/licenses/kubestep/LICENSE, type: license, packager: rpm}

checksum:
  name_template: checksums.txt
