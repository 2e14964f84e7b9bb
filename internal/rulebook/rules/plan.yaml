title: Plans and the node
rules:
  - name: node-locked
    severity: error
    skippable: false
    summary: Another kubestep is changing this node.
    explanation: |
      The lock is an flock on the manifests directory, so it ends with its process and never has to be removed. The
      command exits 6, or queues with `--wait`.
  - name: node-unusable
    severity: error
    skippable: false
    summary: Something that every run needs cannot be read.
    explanation: |
      The manifests, the history, the kubelet's configuration or the container runtime cannot be read, most often
      because kubestep is not running as root on a control-plane node. `--offline` plans from copies of the files alone.
  - name: node-misdetected
    severity: error
    skippable: false
    summary: The node's name or container runtime is not the one that its kubelet uses.
    explanation: |
      Every pod would then seem to be down. `kubestep doctor` shows what was found, and `--node-name` and
      `--runtime-endpoint` override it.
  - name: kubelet-down
    severity: error
    skippable: false
    summary: The kubelet is not running.
    explanation: |
      No change to a manifest would take effect, and none could be proved. Start the kubelet first.
  - name: manifests-dir-unused
    severity: error
    skippable: false
    summary: The kubelet does not read this manifests directory.
    explanation: |
      Its `staticPodPath` names another one. To plan on copies of the files, pass `--offline`.
  - name: disk-space
    severity: error
    summary: A file system has too little room for the run, or is read-only.
    explanation: |
      The manifests directory needs 1 MiB. The state directory needs 4 MiB, the backups, and one copy of etcd's
      database for each snapshot. A restore needs the snapshot's size and 128 MiB in etcd's data directory.
  - name: history-unreadable
    severity: error
    summary: A run's record is damaged, or comes from a newer kubestep.
    explanation: |
      That run may be unfinished. Use the newer kubestep, or move the run's directory out of the state directory.
  - name: run-unfinished
    severity: error
    summary: An earlier run on this node was interrupted, and this is a different command.
    explanation: |
      Run the same command again to finish it, or `kubestep rollback` to undo it. If this rule is skipped, the new run
      takes over from what is on disk. It is only a warning when a manifest has been changed by hand since, or when
      the earlier run stopped between two steps and this command repairs a pod that is down.
  - name: plan-drifted
    severity: error
    skippable: false
    summary: The plan is not the one given to `--expect-plan`.
    explanation: |
      A fingerprint covers every file in the manifests directory and every step but that of `kubeadm-config`, which
      belongs to whichever node is last. Review the new plan, and pass its fingerprint.
  - name: checks-not-made
    severity: warning
    summary: The cluster cannot be asked, and a repair goes ahead without it.
    explanation: |
      When the first step brings back a component that is down, the cluster's lock, other nodes' versions and their
      health go unchecked. They are checked before any step that is not a repair.
  - name: component-missing
    severity: error
    skippable: false
    summary: No manifest clearly defines a component.
    explanation: |
      It is a warning when the command did not name that component, and the others go ahead.
  - name: component-down
    severity: warning
    summary: A control-plane pod does not pass its probes.
    explanation: |
      A step for it is a repair: if that fails, the old manifest is put back but may not work, and the exit code is 5.
      A pod with no step is left as it is, and the run does not end with its proof that the cluster works.
  - name: dependency-down
    severity: error
    summary: The API server would be replaced while its etcd is down.
    explanation: |
      No API server could pass its probes, new or old. Repair etcd first.
  - name: manifest-not-editable
    severity: error
    skippable: false
    summary: The change cannot be made safely.
    explanation: |
      After each edit kubestep decodes the result and checks that nothing else differs. That fails when a YAML anchor
      shares the image with another field. The rule also covers an edit that renames a pod, and a new pod whose file
      name is taken.
  - name: file-not-named
    severity: error
    skippable: false
    summary: No static pod on the node names the file that `--file` would change.
    explanation: |
      Give the path on the node, not the one in the container. To add a file, pass the manifest that names it in the
      same `apply`.
  - name: file-no-good-copy
    severity: error
    summary: A file has changed since its pod started, and kubestep has no backup of the earlier content.
    explanation: |
      An undo could not bring the pod back, so it must pass the rehearsal with the new files. This is a warning if it
      does, if no rehearsal is made, or if the pod is no part of the control plane.
  - name: manifest-changed
    severity: error
    skippable: false
    summary: The manifest changed while it was being edited.
    explanation: |
      Writing the edit would lose the other change. Both are kept; edit it again.
  - name: downgrade-minor
    severity: error
    summary: A Kubernetes component would go back a minor.
    explanation: |
      Upstream does not support that. The newer minor may have stored objects in a version that the older one cannot
      read, and the older one drops fields that it does not know. `rollback` takes `--allow-minor-downgrade`.
  - name: upgrade-not-reversible
    severity: error
    summary: The upgrade cannot be made reversible.
    explanation: |
      Upstream does not emulate a release before 1.31, alpha APIs or alpha feature gates, and
      `--min-compatibility-version` overrides how objects are stored. An upgrade also cannot become reversible once any
      API server behaves as the new minor.
  - name: upgrade-uncommitted
    severity: error
    summary: A reversible upgrade has not been committed.
    explanation: |
      Until `kubestep commit`, the cluster behaves as the older minor, so `finish`, another minor and a plain upgrade of
      another node are refused. `status` shows it as a warning. kubeadm knows nothing of `--emulated-version`: when it
      writes a manifest, it drops the flag and so commits the upgrade.
  - name: commit-too-early
    severity: error
    summary: Not every control-plane node has been upgraded.
    explanation: |
      A commit lets the cluster store objects that the older binaries may be unable to read. So every node must run the
      new minor first, and no downgrade of etcd may be under way.
  - name: commit-no-return
    severity: error
    summary: After this step the upgrade can no longer be rolled back safely.
    explanation: |
      For `kubestep commit` this is a warning. Any other command that removes or raises `--emulated-version` is refused.
      The API server stops behaving as the older minor. From then on the way back is `kubestep etcd restore FILE
      --with-manifests`, with the snapshot taken before the step.
  - name: component-removal
    severity: error
    summary: A rollback would delete the manifest of a control-plane component.
    explanation: |
      The run that is rolled back added the manifest, most often to replace one that was lost. Without it the
      component stops on this node. To undo an earlier run, name it: `kubestep rollback RUN`. To delete the manifest,
      pass `--allow-component-removal`; for etcd, kubestep then checks the quorum and takes a snapshot first.
  - name: via-several-nodes
    severity: error
    skippable: false
    summary: "`--via` was given on a cluster with several control-plane nodes."
    explanation: |
      One node would get two minors ahead of the others. Take all of them through each minor in turn.
  - name: finish-too-early
    severity: error
    skippable: false
    summary: This node's components are not all at one version.
    explanation: |
      kubeadm would record and configure a version that the node does not run. Complete the upgrade first.
  - name: kubelet-config-unknown
    severity: error
    skippable: false
    summary: kubestep cannot determine how kubeadm would change the kubelet's configuration.
    explanation: |
      The node's file, the ConfigMap `kubelet-config` or one of the patches cannot be read, so values that were set
      by hand could be lost.
  - name: kubeadm-defaults
    severity: info
    summary: The new kubeadm would write a manifest differently from the kubeadm that wrote it.
    explanation: |
      An upgrade changes only the image, so probes, mounts and flags stay as an earlier kubeadm wrote them.
      `--kubeadm-defaults` makes the new kubeadm's changes in the same step, and keeps your hand edits.
  - name: kubeadm-defaults-conflict
    severity: error
    summary: The new kubeadm changes a field of a manifest that has also been edited by hand.
    explanation: |
      kubestep does not choose between the two values. Edit the manifest to have kubeadm's value, or skip this
      check to keep yours. The other changes are then still made.
  - name: kubeadm-render-failed
    severity: error
    summary: kubestep cannot determine what kubeadm would write.
    explanation: |
      kubestep has kubeadm write the manifests and the add-ons into a temporary directory, from the ConfigMap
      kubeadm-config and the node's patches. The message has the reason for which that failed. If you skip this check,
      that manifest gets no new defaults, or that add-on is not upgraded.
  - name: addon-conflict
    severity: error
    summary: The new kubeadm changes a field of CoreDNS or kube-proxy that has also been edited by hand.
    explanation: |
      An image with a digest is such a field. Give the field kubeadm's value, or skip this check to keep yours. The
      other changes are then still made.
  - name: addon-unavailable
    severity: error
    summary: CoreDNS or kube-proxy could not complete a rollout.
    explanation: |
      Some of its pods are not available, or it does not replace its pods by itself. One node that is down is enough
      to stop a DaemonSet's rollout. If you skip this check, the objects are changed and the pods are not checked.
  - name: kubelet-unusable
    severity: error
    skippable: false
    summary: The new kubelet, or the way in which systemd starts it, cannot be examined.
    explanation: |
      The unit kubelet.service must start a program that is called kubelet, without a script around it, and the new
      binary must run on this machine.
  - name: kubelet-rejects
    severity: error
    summary: The new kubelet refuses this node's flags or configuration.
    explanation: |
      kubestep has run the new binary with them, and stopped it before it touched the node. The message has the
      kubelet's own error.
  - name: kubelet-not-ready
    severity: error
    summary: The installed kubelet is running already, but the node does not work with it.
    explanation: |
      A reboot or a package may have started it. The Node is not Ready, it reports another version, or a control-plane
      pod is down. `kubestep kubelet` does not report success until that is repaired, so that no other node is drained.
  - name: kubelet-run-failed
    severity: warning
    summary: The installed kubelet is running, and the last `kubestep kubelet` did not succeed.
    explanation: |
      That run may have put the earlier binary back on disk, or left the node cordoned. The hint repeats its advice.
  - name: kubelet-flag-removed
    severity: error
    summary: The kubelet is given a flag that the new release has removed.
    explanation: |
      The plan of a control-plane minor warns of this, and `kubestep kubelet` refuses. Delete the flag from the
      kubelet's environment files.
  - name: kubelet-gate
    severity: error
    summary: The kubelet sets a feature gate that the new release has removed or locked.
    explanation: |
      The plan of a control-plane minor warns of this, and `kubestep kubelet` refuses. Make sure that nothing relies on
      the setting, and delete it.
  - name: kubelet-cgroup-v1
    severity: error
    summary: The node uses cgroup v1, on which the kubelet does not start from Kubernetes 1.35.
    explanation: |
      Boot the node with cgroup v2. To put that off, set `failCgroupV1: false` in the kubelet's configuration.
  - name: kubelet-swap
    severity: error
    summary: Swap is on, and the kubelet is set to refuse that.
    explanation: |
      The kubelet checks swap only when it starts, so the running one may be unaffected. Turn swap off, or set
      `failSwapOn: false` in the kubelet's configuration.
  - name: kubelet-runtime
    severity: error
    summary: The container runtime is too old for the new kubelet.
    explanation: |
      Kubernetes plans to require, from 1.38, a runtime that reports its cgroup driver. containerd 1.x does not. If
      the release has put that off again, skip this check.
  - name: drain-blocked
    severity: error
    skippable: false
    summary: The node cannot be drained without losing something.
    explanation: |
      An evicted pod loses its emptyDir volumes, and a pod without a controller is not started again. Accept that with
      `--delete-emptydir-data` or `--delete-unmanaged-pods`. On a worker, a drain also needs an administrator's
      `--kubeconfig`. `--no-drain` leaves the pods running, which Kubernetes does not support for a new minor.
  - name: certs-fresh
    severity: info
    summary: No certificate needs to be renewed.
    explanation: |
      `upgrade --renew-certs` renews them along with a change of version, or when one has under 180 days left, so that
      a second run changes nothing. No command shortens the life of a certificate.
  - name: certs-not-renewable
    severity: error
    summary: Some of kubeadm's certificates cannot be renewed on this node.
    explanation: |
      Most often their CA is external, and the node has no key for it. The message says why, and when they expire. It
      is an error only if a renewal was asked for and no certificate can be renewed.
  - name: image-tag-not-version
    severity: error
    skippable: false
    summary: The present tag is not a version, so the new one cannot be derived.
    explanation: |
      Name the new image with `--image NAME=REF`. If its tag is no version either, `--to` says which release it is.
  - name: image-pinned
    severity: error
    skippable: false
    summary: The image is pinned to a digest.
    explanation: |
      A digest overrides the tag, so changing the tag alone would upgrade nothing, and dropping the digest would undo
      someone's decision. Name the new image with `--image NAME=REF`, with its digest or without.
  - name: image-vendor-suffix
    severity: error
    summary: The new tag inherits a vendor's suffix from the old one.
    explanation: |
      `v1.34.0_vendor.1` becomes `v1.34.3_vendor.1`. For another suffix, give it with the version or use `--image`.
      It is a warning, unless the suffix names the old minor, as `-eks-1-33-5` does.
  - name: image-absent
    severity: info
    summary: An image is not on the node yet.
    explanation: |
      A run pulls it and rehearses with it before the first write. `plan --pull` does that beforehand.
  - name: image-pull
    severity: error
    summary: A new image is not on the node and cannot be pulled.
    explanation: |
      kubestep pulls through the container runtime, with the kubelet's `config.json` and credential providers. On a
      node with no registry, load the images into the runtime first.
  - name: image-old-pull
    severity: error
    summary: The image that an undo would need is not on the node and cannot be pulled.
    explanation: |
      A running container keeps its image's layers but not its name. Tag or load the image again.
  - name: image-pulled-again
    severity: warning
    summary: The kubelet asks the registry before it uses an image that is already on the node.
    explanation: |
      Its `imagePullCredentialsVerificationPolicy` covers the images that it has not pulled itself, which include
      those that kubestep stages. The call falls within the outage, and a step or its undo fails if the registry is down.
  - name: image-garbage-collection
    severity: warning
    summary: The disk is so full that the kubelet deletes unused images.
    explanation: |
      The old image counts as unused once its pod has been replaced. If the kubelet deletes it, an undo must pull it.
  - name: image-not-tried
    severity: error
    summary: The rehearsal could not be made.
    explanation: |
      The node has too little free memory, or the runtime or the kernel refused a part of it. Skipping this rule leaves
      lint's checks and the undo. It is a warning for a run that repairs a component which is down.
  - name: etcd-no-return
    severity: warning
    summary: After this step the older etcd refuses the data.
    explanation: |
      Once every member runs the new minor, the cluster's version rises, and a failure no longer puts the old tag back.
      From 3.6, `kubestep rollback` can still do that, with etcd's online downgrade, while every member is healthy.
      `--reversible` enables that downgrade in advance.
  - name: etcd-snapshot-impossible
    severity: error
    summary: No etcd member answers, so no snapshot can be taken.
    explanation: |
      One is taken before every change to etcd and every Kubernetes minor. It is a warning for a repair that goes to no newer minor.
  - name: etcd-restore-stage
    severity: error
    skippable: false
    summary: This stage of a restore does not follow from the earlier ones on this node.
    explanation: |
      The stages are prepare, stop, replace and start, and none can be left out. A node takes part in one restore at a
      time; `kubestep rollback` gives it up.
  - name: etcd-restore-repeated
    severity: error
    summary: This node has already restored this snapshot in stages.
    explanation: |
      A playbook that is run again after its restore has ended would otherwise begin another, and lose every write
      since the first.
  - name: etcd-restore-manifests
    severity: error
    summary: The manifests after the restore are not those that wrote the snapshot.
    explanation: |
      `--with-manifests` takes them from this node's history, so it cannot undo an upgrade that another tool made or
      whose run was removed. Without that flag, the components keep their versions, and this is a warning.
  - name: etcd-snapshot-invalid
    severity: error
    skippable: false
    summary: The file to restore is not a whole etcd snapshot.
    explanation: |
      Its checksum is verified and every key is read before anything is stopped.
  - name: etcd-snapshot-age
    severity: warning
    summary: A restore loses every change since the snapshot.
    explanation: |
      The age comes from the data, so it is right for a file that has been copied.
  - name: stand-in-unfit
    severity: error
    summary: A stand-in cannot help with this run.
    explanation: |
      It cannot serve while the only member of etcd restarts. A repair goes ahead without one.
  - name: rollback-target
    severity: error
    skippable: false
    summary: There is no such run, or it cannot be undone.
    explanation: |
      A finished restore of etcd cannot, nor can the repair of a manifest that could not be parsed. For a finished
      restart of the kubelet, the hint has the command that goes back.
  - name: rollback-conflict
    severity: error
    skippable: false
    summary: A manifest has been edited on the lines that the rollback would change.
    explanation: |
      Edits elsewhere in the file are kept. These are shown, and have to be merged by hand with `kubestep edit`.
  - name: rollback-partial
    severity: warning
    summary: What kubeadm did in that run stays.
    explanation: |
      RBAC rules and the kubelet's configuration are not put back. The kubelet's earlier files are in the run's
      directory.
