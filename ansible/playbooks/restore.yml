# ansible-playbook -i INVENTORY kubestep.control_plane.restore -e kubestep_snapshot=./etcd.db
#
# Each task ends on every node before the next begins. Run it again to continue an interrupted restore.

- name: Restore etcd on every control-plane node
  hosts: "{{ kubestep_hosts | default('kube_control_plane') }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    snapshot_on_node: "{{ kubestep_snapshot_on_node | default('/var/lib/kubestep/snapshots/restore.db') }}"
    results: "{{ ansible_play_hosts_all | map('extract', hostvars) | list }}"
  module_defaults:
    kubestep.control_plane.kubestep: "{{ kubestep_options | default({}) | combine({'command': 'etcd restore', 'arguments': [snapshot_on_node]}) }}"
  tasks:
    - name: Copy the snapshot
      when: kubestep_snapshot is defined
      block:
        - name: Make its directory
          ansible.builtin.file:
            path: "{{ snapshot_on_node | dirname }}"
            state: directory
            mode: "{{ omit if kubestep_snapshot_on_node is defined else '0700' }}"

        - name: Copy it, for root alone
          ansible.builtin.copy:
            src: "{{ kubestep_snapshot }}"
            dest: "{{ snapshot_on_node }}"
            mode: "0600"
          diff: false
          register: kubestep_copy

    - name: Leave kubestep on the node, for status, doctor and rollback
      ansible.builtin.import_role:
        name: kubestep.control_plane.install
      when: kubestep_install | default(true) | bool

    # In check mode the file has not been copied, so there is nothing to plan with.
    - name: Plan, and look for a restore that was interrupted
      kubestep.control_plane.kubestep:
        stage: prepare
        dry_run: true
        # A node that has finished must not keep the others from continuing. The next task refuses a second restore.
        skip_check: "{{ [kubestep_options.skip_check | default([]), 'etcd-restore-repeated'] | flatten }}"
      changed_when: false
      register: kubestep_plan
      when: not (ansible_check_mode and kubestep_copy is changed)

    - name: Restore
      when: not ansible_check_mode
      block:
        - name: Prepare the first node
          kubestep.control_plane.kubestep:
            stage: prepare
            restore_id: "{{ results | selectattr('kubestep_plan.restore.id', 'defined') | map(attribute='kubestep_plan.restore.id') | first | default('') }}"
          run_once: true
          register: kubestep_first

        - name: Prepare every node
          kubestep.control_plane.kubestep:
            stage: prepare
            restore_id: "{{ kubestep_first.restore.id }}"
          register: kubestep_prepare

        - name: Stop the control plane
          kubestep.control_plane.kubestep:
            stage: stop
            restore_id: "{{ kubestep_first.restore.id }}"
            prepared: "{{ results | map(attribute='kubestep_prepare.restore.prepared') | list }}"

        - name: Replace the data
          kubestep.control_plane.kubestep:
            stage: replace
            restore_id: "{{ kubestep_first.restore.id }}"

        - name: Start the control plane
          kubestep.control_plane.kubestep:
            stage: start
            restore_id: "{{ kubestep_first.restore.id }}"
