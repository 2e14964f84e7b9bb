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
      register: kubestep_plan

    - name: Check that every node would take etcd the same way
      ansible.builtin.assert:
        that: route == first_route
        quiet: true
        fail_msg: >-
          Nothing was changed: {{ inventory_hostname }} would take etcd to {{ route | join(', ') }}, and
          {{ ansible_play_hosts_all[0] }} to {{ first_route | join(', ') }}. Give every node the same images of etcd,
          or name one version in kubestep_options.
      vars:
        route: "{{ kubestep_plan.etcdRoute | default([]) }}"
        first_route: "{{ hostvars[ansible_play_hosts_all[0]].kubestep_plan.etcdRoute | default([]) }}"
      # The plan of a node with an unfinished run is the rest of that run.
      when: ansible_play_hosts_all | map('extract', hostvars, 'kubestep_plan') | selectattr('resumes', 'defined') | list | length == 0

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

# With `etcd: auto`, every member reaches one release before any goes on, so a node can need several turns.
- name: Take every etcd member the rest of the way
  hosts: *control_plane
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    # An approved fingerprint is that of a node's first turn.
    later_options: "{{ kubestep_options | default({}) | dict2items | rejectattr('key', 'eq', 'expect_plan') | items2dict }}"
  module_defaults:
    kubestep.control_plane.kubestep: "{{ later_options }}"
  tasks:
    - name: Move the members
      when: later_options.etcd | default('') == 'auto' and not ansible_check_mode
      block:
        - name: See what is left
          kubestep.control_plane.kubestep:
            to: "{{ kubestep_to }}"
            dry_run: true
          changed_when: false
          register: kubestep_left

        - name: Give each node a turn for each release that is left
          ansible.builtin.include_tasks: tasks/etcd_turn.yml
          loop: "{{ hostvars[ansible_play_hosts_all[0]].kubestep_left.etcdRoute | default([]) | product(ansible_play_hosts_all) | list }}"
          loop_control:
            loop_var: turn

        - name: Check that every member has arrived
          kubestep.control_plane.kubestep:
            to: "{{ kubestep_to }}"
            dry_run: true
          changed_when: false
          register: kubestep_left
          failed_when: kubestep_left is failed or kubestep_left.etcdRoute is defined

- name: Have kubeadm do the rest
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars:
    shared_names: [manifests_dir, state_dir, kubeconfig, kubeadm, patches, reset_kubelet_config, node_name, runtime_endpoint]
    shared_options: "{{ kubestep_options | default({}) | dict2items | selectattr('key', 'in', shared_names) | items2dict }}"
    upgrade_pending: "{{ ansible_check_mode and ansible_play_hosts_all | map('extract', hostvars, 'kubestep_upgrade') | select('changed') | list | length > 0 }}"
  module_defaults:
    kubestep.control_plane.kubestep: "{{ shared_options | combine(kubestep_finish_options | default({})) }}"
  tasks:
    # An upgrade that has not happened, or has not been committed, cannot be finished.
    - name: Finish
      kubestep.control_plane.kubestep:
        command: finish
      when: kubestep_finish | default(true) | bool and not upgrade_pending | bool and not kubestep_options.reversible | default(false) | bool
