# Fails unless one of the paths is that program, at the minor of kubestep_to.
- name: Ask for the version of {{ program }}
  ansible.builtin.command:
    argv: "{{ [item] + version_arguments }}"
  loop: "{{ [paths] | flatten }}"
  check_mode: false
  changed_when: false
  failed_when: kubestep_versions.cmd is undefined # Ansible could not try it, as when sudo is missing
  register: kubestep_versions

- name: Check the version of {{ program }}
  ansible.builtin.assert:
    that: found | select('search', 'v' ~ minor ~ '[.]') | list | length > 0
    quiet: true
    fail_msg: >-
      Nothing was changed: {{ inventory_hostname }} needs {{ program }} {{ minor }}, and
      {{ [paths] | flatten | join(' or ') }} is {{ found | select | join(' or ') | default('not found on the PATH of root', true) }}.
      Install it, or name its path in {{ option }}.
  vars:
    minor: "{{ (kubestep_to | string | regex_replace('^v', '')).split('.')[:2] | join('.') }}"
    found: "{{ kubestep_versions.results | map(attribute='stdout', default='') | list }}"
