- name: Find the node's architecture
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform]
  when: ansible_facts.architecture is undefined

- name: Install kubestep
  vars:
    binaries: {x86_64: kubestep, aarch64: kubestep_arm64}
  ansible.builtin.copy:
    src: "{{ role_path }}/../../plugins/modules/{{ binaries[ansible_facts.architecture] | mandatory('kubestep runs on x86_64 and aarch64 only') }}"
    dest: "{{ kubestep_install_path }}"
    owner: root
    group: root
    mode: "0755"
  diff: false
