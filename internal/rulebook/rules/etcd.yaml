title: etcd
rules:
  - name: etcd-unreachable
    severity: error
    skippable: false
    summary: etcd's members cannot be listed.
    explanation: |
      No member answers, and the local one is running or its data directory cannot be read, so its quorum cannot be
      checked. The usual causes are an expired certificate and running without root. A member that is known to be
      stopped does not cause this finding: its list of members is read from its data directory.
  - name: etcd-membership
    severity: error
    skippable: false
    summary: This node's etcd is not a voting member of its cluster.
    explanation: |
      It has been removed, or it is a learner that `kubeadm join` has not promoted yet. Neither can serve a
      linearizable read, so its return could not be proved. Finish the join, or join the node again.
  - name: etcd-quorum
    severity: error
    skippable: false
    summary: etcd would lose its quorum while this member restarts.
    explanation: |
      More than half of the voting members must be healthy without this one; healthy means serving a linearizable
      read. Learners do not count. A cluster of two never passes. A cluster of one does, with `etcd-outage`, and so
      does the repair of a member that is already stopped.
  - name: etcd-data-directory
    severity: error
    skippable: false
    summary: etcd would start on a directory that lacks the member's latest data.
    explanation: |
      On an empty directory etcd creates a new cluster and reports that it is healthy, and each kubelet then stops
      every pod. An older copy loses the writes made since, and so does any copy of a member that is still running.
      The directory must hold this member's database and log, at its latest revision. A stopped member with no data
      and `--initial-cluster-state=existing` passes, since it gets the data from the other members. To go back to
      older data on purpose, use `kubestep etcd restore`.
  - name: etcd-outage
    severity: info
    summary: The Kubernetes API is down while the only etcd member restarts.
    explanation: |
      Workloads keep running, but nothing can be read or changed until etcd and the API server are back.
  - name: etcd-member-down
    severity: warning
    summary: An etcd member is not healthy.
    explanation: |
      etcd keeps its quorum during the step, but it can lose fewer further members than usual. Run `kubestep doctor`
      on that member's node.
  - name: etcd-alarm
    severity: error
    summary: etcd has an active alarm.
    explanation: |
      Under a NOSPACE or CORRUPT alarm etcd refuses writes, and a restart does not clear it. Remove the cause, then
      run `etcdctl alarm disarm`.
  - name: etcd-minor-skipped
    severity: error
    skippable: false
    summary: The new etcd is more than one minor ahead of the cluster.
    explanation: |
      The distance is counted from the cluster version, which is the minor of the oldest member. Bring every member
      to one minor before any goes on to the next.
  - name: etcd-downgrade
    severity: error
    skippable: false
    summary: etcd cannot go back to that version.
    explanation: |
      Once every member has run a minor, etcd raises the cluster version, and older binaries refuse the data. From 3.6
      it can lower that again, by one minor at a time and while every member is healthy. Otherwise the way back is
      `kubestep etcd restore` with a snapshot from before. An older patch is always allowed.
  - name: etcd-downgrade-enabled
    severity: warning
    summary: A downgrade of etcd is enabled or under way.
    explanation: |
      The members keep their data readable by the minor before. It ends by itself once all of them run that minor, and
      `kubestep commit` cancels it while none does. After `--reversible` this is expected, and only a note.
  - name: etcd-minimum-patch
    severity: error
    summary: A member is below the patch that the next minor requires.
    explanation: |
      Every member needs 3.5.26 before any moves to 3.6, and 3.6.11 before 3.7. Earlier patches have faults that
      show during the upgrade, such as removed members coming back. kubeadm installs earlier patches and does not
      check. A member that does not answer cannot pass. From 3.5.26 to 3.5.31 this is a warning, as etcd advises 3.5.32.
  - name: etcd-version-unknown
    severity: error
    summary: An etcd version cannot be checked.
    explanation: |
      An image's tag is no version, or a snapshot records none. It is a warning when the versions are clear but newer
      than those whose requirements this kubestep knows.
  - name: etcd-behind
    severity: warning
    summary: etcd is older than the one that kubeadm pairs with this Kubernetes version.
    explanation: |
      kubestep upgrades etcd only when it is given `--etcd`; `--etcd auto` picks a safe version. An older minor is a
      warning, and an older patch is info.
  - name: etcd-route
    severity: info
    summary: The releases that `--etcd auto` takes every member through.
    explanation: |
      Every member reaches one release before any goes on to the next. A run takes this node's member as far as the
      others allow, and stages and checks the images for the rest of the way.
  - name: etcd-external-unhealthy
    severity: error
    summary: The external etcd does not answer, or has no quorum.
    explanation: |
      kubestep asks it at the API server's `--etcd-servers`, with the API server's certificate. A new API server
      cannot start without it.
  - name: etcd-snapshot-foreign
    severity: error
    summary: The snapshot is not of this cluster.
    explanation: |
      The CAs published in the snapshot's kube-system ConfigMaps are compared, by public key, with the API server's
      `--client-ca-file`. Where ConfigMaps are encrypted, only the member's name and address can be compared, and a
      match is a warning. So is the right CA with another name or address. Skip this check for a snapshot from
      before the CA's key was replaced.
  - name: etcd-snapshot-alarm
    severity: warning
    summary: The snapshot was taken under an alarm.
    explanation: |
      Alarms are part of the data, so the restored etcd refuses writes until `etcdctl alarm disarm`.
  - name: etcd-restore-several-members
    severity: error
    skippable: false
    summary: A cluster of several members must be restored in stages.
    explanation: |
      One restored member would serve old data beside the others. All must be stopped and restored from the same file,
      with `--stage` or the playbook `kubestep.control_plane.restore`.
  - name: etcd-restore-mismatch
    severity: error
    skippable: false
    summary: The nodes would not form one cluster from this restore.
    explanation: |
      Every member needs the same file, member list, cluster token and revision. The restore's ID carries these from the
      first node to the others, and `--prepared` shows each node that the others have the same. Nothing has stopped yet.
  - name: etcd-restore-version
    severity: error
    skippable: false
    summary: This etcd cannot start on the snapshot.
    explanation: |
      A snapshot can be read by the minor that wrote it and by the next one.
  - name: etcd-restore-wal-dir
    severity: error
    skippable: false
    summary: kubestep does not restore a member that runs with `--wal-dir`.
    explanation: |
      The data and the log would have to be replaced together, and an interruption between the two would leave
      a pair that does not match. Restore it with `etcdutl`.
