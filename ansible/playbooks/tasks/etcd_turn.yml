# Every node includes this for every turn, and only one acts. So the turns run in order, and a failure ends them all.
- name: "Move etcd on {{ turn[1] }}"
  kubestep.control_plane.kubestep:
    to: "{{ kubestep_to }}"
  when: inventory_hostname == turn[1]
