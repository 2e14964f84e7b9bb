title: "The cluster: skew, other nodes and kubeadm"
rules:
  - name: skew-apiserver
    severity: error
    summary: Two API servers are, or would be, more than one minor apart.
    explanation: |
      Bring every control-plane node to one minor before any of them goes on to the next.
  - name: skew-controller
    severity: error
    summary: A controller manager or scheduler is, or would be, out of range of an API server.
    explanation: |
      The controller manager, the scheduler and the cloud controller manager are never newer than an
      API server that they can reach, and at most one minor older. One that goes through a load
      balancer can reach them all: upgrade every node with `--component kube-apiserver` first.
  - name: skew-kubelet
    severity: error
    summary: A kubelet or kube-proxy is, or would be, out of range of an API server.
    explanation: |
      Both are never newer than the oldest API server, and at most three minors older than the
      newest (two before 1.25). `--max-kubelet-skew` tightens that. Upgrade the oldest nodes first.
  - name: skew-kubectl
    severity: error
    summary: The kubectl on this machine is more than one minor from an API server.
    explanation: |
      Only `status` reports this. It never stops an upgrade, since kubestep does not use kubectl.
  - name: skew-skipped-minor
    severity: error
    skippable: false
    summary: An API server would move by more than one minor.
    explanation: |
      Each minor is tested only against the stored data of its neighbours. Go through every minor in
      turn; on a single control-plane node, `--via` does that in one command.
  - name: skew-unknown
    severity: error
    summary: The version of an API server is not known, so skew cannot be checked.
    explanation: |
      A control-plane node has an API server that does not answer, and no mirror pod with a version in its image's
      tag. Bring it back, or delete its Node object if the node has been removed permanently.
  - name: member-version-unknown
    severity: warning
    summary: A kubelet, kube-proxy or controller shows no Kubernetes version.
    explanation: |
      Its image has no version in its tag or, as with many cloud controller managers, is numbered in
      its maker's own way. The skew policy leaves it out, so check it by hand.
  - name: cluster-unreachable
    severity: error
    summary: No API server answers, or the credentials do not work.
    explanation: |
      kubestep tries this node's API server and the one in the kubeconfig, by default
      `/etc/kubernetes/admin.conf`. Without an answer it cannot check skew, the other nodes or the
      lock, so only the repair of a component that is down goes ahead.
  - name: cluster-node-unknown
    severity: error
    summary: The cluster has no Node with this node's name.
    explanation: |
      The kubeconfig is probably for another cluster, whose versions say nothing about this one.
  - name: cluster-check-not-made
    severity: warning
    summary: The deprecated APIs in use, or the add-ons, could not be listed.
    explanation: |
      Both lists are advice for a person, so the run goes on without them. The message has the cause.
  - name: apiserver-unhealthy
    severity: error
    summary: An API server does not answer, or is not ready.
    explanation: |
      Restarting this node's API server while another is down may leave the cluster with none. Each
      is asked for `/readyz` at its own address, because its mirror pod can be many seconds behind.
  - name: cluster-locked
    severity: error
    skippable: false
    summary: A run on another node holds the cluster lock.
    explanation: |
      Nodes are upgraded one at a time, under the Lease `kube-system/kubestep`. Try again later, or queue with
      `--wait`. A queued command keeps waiting while the API is down, since the other run may cause that. It is
      refused if the API stays down for `--timeout`. The lease expires 90 s after its holder's last renewal.
  - name: cluster-run-unfinished
    severity: error
    skippable: false
    summary: A node began a run and did not end it.
    explanation: |
      The cluster lock has expired but still names a run, so that node may be half upgraded. Run the same command
      there again, or `kubestep rollback`. If the node has been removed permanently, clear the lock with `kubectl -n
      kube-system delete lease kubestep`.
  - name: api-in-use-removed
    severity: warning
    summary: Something still uses an API version that the target does not serve.
    explanation: |
      This comes from each API server's `apiserver_requested_deprecated_apis` metric, which counts
      from that server's last start. A client that has made no request since is missed, and one that
      only lists every API, such as a backup tool, is included.
  - name: addon-review
    severity: info
    summary: Add-ons whose support for the target minor a person must check.
    explanation: |
      These are the DaemonSets that mount a CNI directory, the CSI drivers and storage provisioners,
      and the admission webhooks. Only their makers know which Kubernetes releases they support.
  - name: ssh-over-vip
    severity: warning
    summary: The SSH session comes in on kube-vip's address.
    explanation: |
      kube-vip gives the address up when it cannot renew its lease, as when this node's API server
      restarts. The run survives that, but its output is lost. The check reads `SSH_CONNECTION`,
      which `sudo` removes unless given `--preserve-env=SSH_CONNECTION`.
  - name: end-of-life
    severity: warning
    summary: Upstream no longer supports this minor.
    explanation: |
      It gets no more fixes, security fixes included, unless a vendor provides them.
  - name: certs-expiring
    severity: warning
    summary: A certificate has under 180 days left.
    explanation: |
      Run `kubestep certs renew` on the node. `kubestep upgrade` also renews the certificates, unless it is given
      `--renew-certs=false`.
  - name: certs-expired
    severity: error
    summary: A certificate under /etc/kubernetes has expired.
    explanation: |
      A component that uses it cannot come back from a restart. Renew it first, or remove the file
      if nothing uses it.
  - name: certs-unreadable
    severity: warning
    summary: A certificate could not be read.
    explanation: |
      Its expiry is not known. The kubeconfig files are readable by root alone.
  - name: kubeadm-unusable
    severity: error
    skippable: false
    summary: The node has no kubeadm of the minor that is needed.
    explanation: |
      Each kubeadm has the migrations of its own minor only. Install that minor's kubeadm, or name a copy with
      `--kubeadm PATH`. One older than 1.32 cannot finish an upgrade without also rewriting the manifests.
  - name: kubeadm-config-unusable
    severity: warning
    summary: The kubeadm-config ConfigMap is missing or does not parse.
    explanation: |
      kubestep cannot record the new version there, and kubeadm cannot upgrade or join a node.
  - name: kubeadm-drift
    severity: warning
    summary: kubeadm-config asks for something that a manifest does not have.
    explanation: |
      The next `kubeadm upgrade` writes the manifest from that ConfigMap, and a joining node starts
      from it. Change whichever of the two is wrong.
  - name: kubeadm-hand-edit
    severity: warning
    summary: A manifest has an edit that kubeadm would lose.
    explanation: |
      kubestep keeps hand edits, but `kubeadm upgrade` writes each manifest again. Run
      `kubestep patches DIR` on the node, and give kubeadm `--patches DIR`. If your own patches already
      have the edits, name their directory: the command then adds nothing, and the warning ends.
  - name: kubeadm-version-stale
    severity: warning
    summary: The version in kubeadm-config is not the one that the API servers run.
    explanation: |
      `kubeadm upgrade node` would silently put that version back, joining nodes would start at it,
      and the next minor's kubeadm may refuse to run. `kubestep finish` records the right one.
  - name: skew-kubeadm
    severity: warning
    summary: The kubeadm on this machine cannot work on this cluster.
    explanation: |
      kubeadm works on its own minor and the one before. `kubestep finish` needs the cluster's own.
  - name: skew-etcd
    severity: error
    summary: Two etcd members are more than one minor apart.
    explanation: |
      Bring every member to one minor before any of them goes on to the next.
  - name: etcd-unhealthy
    severity: error
    summary: etcd has no quorum, has an alarm, or has a member that is not healthy.
    explanation: |
      `status` asks every member, stacked or external, when it runs on a control-plane node. One
      unhealthy member is a warning for as long as the others hold a quorum.
  - name: upgrade-incomplete
    severity: warning
    summary: The control plane's components are not all at one version.
    explanation: |
      An upgrade, by kubestep, kubeadm or hand, is under way or was aborted. The hint has the command that continues
      it. If the mix also breaks the skew policy, that is a separate error.
  - name: node-not-as-on-disk
    severity: error
    summary: A component on this node is down, or its running pod differs from its manifest.
    explanation: |
      `kubestep doctor` finds the cause. It is only a warning when the runtime could not be asked, because kubestep
      then reads the mirror pod, which may be out of date.
  - name: node-run-unfinished
    severity: error
    summary: A run on this node was interrupted.
    explanation: |
      The same command finishes it, and `kubestep rollback` undoes it.
  - name: node-not-checked
    severity: warning
    summary: The kubelet's configuration, the runtime or the history of runs could not be read.
    explanation: |
      Without the first two, kubestep reads the mirror pods instead. Without the history, an interrupted run may go
      unnoticed.
  - name: pod-not-ready
    severity: warning
    summary: The mirror pod of a control-plane component is not Ready.
    explanation: |
      kubeadm's probes start late, so that is normal for 20 s after a restart.
  - name: leader-missing
    severity: error
    summary: The controller manager or the scheduler has no leader.
    explanation: |
      Its lease is free or has expired. Run `kubestep doctor` on each control-plane node. `status` uses this machine's
      clock, and only warns. `doctor` also watches the lease for 5 s.
  - name: apiserver-not-asked
    severity: info
    summary: An API server's own address cannot be reached from this machine.
    explanation: |
      That is usual outside the control plane's network. Its version and health then come from its
      mirror pod, which can be many seconds behind.
