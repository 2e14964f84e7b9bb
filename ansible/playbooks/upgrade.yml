# ansible-playbook -i INVENTORY kubestep.control_plane.upgrade -e kubestep_to=1.34.3
#
# The tasks get their parameters as module defaults, because Ansible warns about a variable in their place.

- name: Look for the new programs on every node
  hosts: &all_nodes "{{ kubestep_hosts | default('kube_control_plane') }}{{ ':' ~ kubestep_workers | default('kube_node') if kubestep_kubelets | default(false) | bool else '' }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: &shared_variables
    _kubestep_options: "{{ kubestep_options | default({}) }}"
    _kubestep_shared_names: [manifests_dir, state_dir, kubeconfig, node_name, runtime_endpoint]
    _kubestep_kubeadm_names: [kubeadm, patches, reset_kubelet_config]
    _kubestep_finish_options: >-
      {{ _kubestep_options | dict2items | selectattr('key', 'in', _kubestep_shared_names + _kubestep_kubeadm_names) | items2dict
         | combine(kubestep_finish_options | default({})) }}
    _kubestep_kubelet_options: >-
      {{ _kubestep_options | dict2items | selectattr('key', 'in', _kubestep_shared_names) | items2dict | combine(kubestep_kubelet_options | default({})) }}
    # An approved fingerprint is that of a node's first turn.
    _kubestep_later_options: "{{ _kubestep_options | dict2items | rejectattr('key', 'eq', 'expect_plan') | items2dict }}"
    _kubestep_control_plane: "{{ query('inventory_hostnames', kubestep_hosts | default('kube_control_plane')) }}"
    # An upgrade that has not happened, or has not been committed, cannot be finished.
    _kubestep_finishes: "{{ kubestep_finish | default(true) | bool and not _kubestep_options.reversible | default(false) | bool }}"
    _kubestep_upgrades_kubelets: "{{ kubestep_kubelets | default(false) | bool and _kubestep_finishes | bool }}"
    _kubestep_upgrade_pending: >-
      {{ ansible_check_mode and _kubestep_control_plane | map('extract', hostvars) | selectattr('kubestep_upgrade', 'defined')
         | map(attribute='kubestep_upgrade') | select('changed') | list | length > 0 }}
    # A controller manager or scheduler that reaches the API through a load balancer may not be newer than any API server.
    _kubestep_servers_first: >-
      {{ _kubestep_control_plane | map('extract', hostvars) | selectattr('kubestep_plan', 'defined') | map(attribute='kubestep_plan.findings')
         | flatten | selectattr('rule', 'eq', 'skew-controller') | list | length > 0 }}
  tasks:
    - name: Look for kubeadm
      ansible.builtin.include_tasks: tasks/find_program.yml
      vars:
        program: kubeadm
        paths: "{{ _kubestep_finish_options.kubeadm | default('kubeadm') }}"
        version_arguments: [version, --output=short]
        option: kubestep_options.kubeadm
      when: _kubestep_finishes | bool

    - name: Look for the kubelet
      ansible.builtin.include_tasks: tasks/find_program.yml
      vars:
        program: kubelet
        paths: "{{ _kubestep_kubelet_options.binary | default('kubelet') }}"
        version_arguments: [--version]
        option: kubestep_kubelet_options.binary
      when: _kubestep_upgrades_kubelets | bool

- name: Plan on every control-plane node
  hosts: &control_plane "{{ kubestep_hosts | default('kube_control_plane') }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_options }}"
  vars: *shared_variables
  tasks:
    - name: Plan, and pull the images
      kubestep.control_plane.kubestep:
        to: "{{ kubestep_to }}"
        dry_run: true
        pull: true
        skip_check: "{{ [_kubestep_options.skip_check | default([]), 'skew-controller'] | flatten }}"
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

- name: Prepare every node
  hosts: *all_nodes
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  tasks:
    - name: Leave kubestep on the node, for status, doctor and rollback
      ansible.builtin.import_role:
        name: kubestep.control_plane.install
      when: kubestep_install | default(true) | bool and (inventory_hostname in _kubestep_control_plane or _kubestep_upgrades_kubelets | bool)

- name: Upgrade the API servers first, where the skew policy needs that
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_later_options }}"
  tasks:
    - name: Upgrade the API server
      kubestep.control_plane.kubestep:
        to: "{{ kubestep_to }}"
        component: [kube-apiserver]
      when: _kubestep_servers_first | bool and _kubestep_options.component is undefined

- name: Upgrade one node at a time
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  module_defaults:
    kubestep.control_plane.kubestep: >-
      {{ (_kubestep_later_options if _kubestep_servers_first | bool else _kubestep_options)
         | combine({'skip_check': [_kubestep_options.skip_check | default([]), 'skew-controller'] | flatten} if ansible_check_mode else {}) }}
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
  vars: *shared_variables
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_later_options }}"
  tasks:
    - name: Move the members
      when: _kubestep_later_options.etcd | default('') == 'auto' and not ansible_check_mode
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

- name: Upgrade the add-ons and the kubelets' configuration
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_finish_options }}"
  tasks:
    - name: Finish
      kubestep.control_plane.kubestep:
        command: finish
      when: _kubestep_finishes | bool and not _kubestep_upgrade_pending | bool

- name: Restart the control plane's kubelets
  hosts: *control_plane
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_kubelet_options }}"
  tasks:
    - name: Restart the kubelet
      kubestep.control_plane.kubestep:
        command: kubelet
      when: _kubestep_upgrades_kubelets | bool and not _kubestep_upgrade_pending | bool

- name: Upgrade the workers
  hosts: *all_nodes
  serial: "{{ kubestep_worker_serial | default(1) }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  vars: *shared_variables
  tasks:
    - name: Upgrade the worker
      ansible.builtin.include_tasks: tasks/worker.yml
      when: inventory_hostname not in _kubestep_control_plane and _kubestep_upgrades_kubelets | bool and not _kubestep_upgrade_pending | bool
