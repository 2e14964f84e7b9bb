# ansible-playbook -i INVENTORY kubestep.control_plane.upgrade -e kubestep_to=1.34.3
#
# The tasks get their parameters as module defaults, because Ansible warns about a variable in their place.

- name: Plan on every control-plane node
  hosts: &control_plane "{{ kubestep_hosts | default('kube_control_plane') }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  module_defaults: &upgrade_options
    kubestep.control_plane.kubestep: "{{ kubestep_options | default({}) }}"
  tasks:
    - name: Plan, and pull the images
      kubestep.control_plane.kubestep:
        to: "{{ kubestep_to }}"
        dry_run: true
        pull: true
      changed_when: false

    - name: Leave kubestep on the node, for status, doctor and rollback
      ansible.builtin.import_role:
        name: kubestep.control_plane.install
      when: kubestep_install | default(true) | bool

- name: Upgrade one node at a time
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  module_defaults: *upgrade_options
  tasks:
    - name: Upgrade
      kubestep.control_plane.kubestep:
        to: "{{ kubestep_to }}"
      register: kubestep_upgrade

- name: Have kubeadm do the rest
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    shared_names: [manifests_dir, state_dir, kubeconfig, kubeadm, patches]
    shared_options: "{{ kubestep_options | default({}) | dict2items | selectattr('key', 'in', shared_names) | items2dict }}"
    upgrade_pending: "{{ ansible_check_mode and ansible_play_hosts_all | map('extract', hostvars, 'kubestep_upgrade') | select('changed') | list | length > 0 }}"
  module_defaults:
    kubestep.control_plane.kubestep: "{{ shared_options | combine(kubestep_finish_options | default({})) }}"
  tasks:
    # There is no planning the end of an upgrade that has not happened.
    - name: Finish
      kubestep.control_plane.kubestep:
        command: finish
      when: kubestep_finish | default(true) | bool and not upgrade_pending | bool
