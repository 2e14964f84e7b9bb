# An unfinished restart of the kubelet refuses every other command. The last task below resumes it, or fails.
- name: Finish on the worker
  kubestep.control_plane.kubestep:
    command: finish
  register: kubestep_worker
  failed_when: &refused_for_another_reason >-
    kubestep_worker is failed and 'run-unfinished' not in kubestep_worker.findings | default([]) | map(attribute='rule')
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_finish_options | dict2items | rejectattr('key', 'eq', 'kubeconfig') | items2dict }}"

# A worker's own credentials cannot evict pods. It gets an administrator's for the time of its drain, under /run, and they
# expire after an hour in case they cannot be removed.
- name: Restart the worker's kubelet
  vars:
    _kubestep_drain_kubeconfig: /run/kubestep-drain.conf
  module_defaults:
    kubestep.control_plane.kubestep: "{{ _kubestep_kubelet_options | dict2items | rejectattr('key', 'eq', 'kubeconfig') | items2dict }}"
  block:
    - name: See whether the kubelet changes
      kubestep.control_plane.kubestep:
        command: kubelet
        dry_run: true
        no_drain: true
      changed_when: ansible_check_mode and kubestep_worker.changed
      register: kubestep_worker
      failed_when: *refused_for_another_reason

    - name: Drain the worker and restart its kubelet
      when: not ansible_check_mode and (kubestep_worker.exitCode != 0 or 'planned' in kubestep_worker.steps | map(attribute='result'))
      block:
        - name: Make credentials for the drain
          ansible.builtin.command:
            argv: ["{{ [_kubestep_finish_options.kubeadm | default('kubeadm')] | flatten | last }}", kubeconfig, user,
                   --client-name=kubestep-drain, "--org=kubeadm:cluster-admins", --validity-period=1h]
          delegate_to: "{{ _kubestep_control_plane[0] }}"
          changed_when: false
          failed_when: false
          no_log: true
          register: kubestep_credentials

        - name: Report why there are no credentials
          ansible.builtin.fail:
            msg: >-
              The kubelet of {{ inventory_hostname }} has not been restarted, because kubeadm could not make credentials for the drain:
              {{ kubestep_credentials.stderr | default('') }} Run `kubestep kubelet --kubeconfig FILE` there, with an administrator's file.
          when: kubestep_credentials.rc != 0

        - name: See how the worker reaches the API
          ansible.builtin.command: grep -m 1 -o "https://.*" /etc/kubernetes/kubelet.conf
          changed_when: false
          register: kubestep_server

        - name: Give the credentials to the worker
          ansible.builtin.copy:
            content: "{{ kubestep_credentials.stdout | regex_replace('https://.*', kubestep_server.stdout) }}"
            dest: "{{ _kubestep_drain_kubeconfig }}"
            mode: "0600"
          no_log: true

        - name: Restart the kubelet
          kubestep.control_plane.kubestep:
            command: kubelet
            kubeconfig: "{{ _kubestep_drain_kubeconfig }}"
      always:
        - name: Remove the credentials
          ansible.builtin.file:
            path: "{{ _kubestep_drain_kubeconfig }}"
            state: absent
