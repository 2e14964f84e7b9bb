# shellcheck shell=bash
# kubeadm forms each kind of cluster once. Its disks are saved, and `lab init` boots a copy of them.

# new_cluster init|form VERSION [NODES [ETCD]]
new_cluster() {
	local version=${2#v} count=${3:-} etcd=${4:-} saved
	[[ " $KUBE_VERSIONS " == *" $version "* ]] || die "the lab has no Kubernetes $version, only $KUBE_VERSIONS"
	[[ $count =~ ^[1-9]?$ ]] || die "a cluster has 1 to 9 nodes, not $count"
	[[ -z $etcd || " $ETCD_VERSIONS " == *" $etcd "* ]] || die "the lab has no etcd $etcd, only $ETCD_VERSIONS"
	build
	down
	choose_kind "${LAB_NODE:-containerd-2}" "${LAB_SHAPE:-plain}"
	count=${count:-$(default_node_count)} etcd=${etcd:-$(default_etcd "$version")}
	[[ $KIND != vm-* || $count$SHAPE == 1plain ]] || die "a virtual machine is a cluster of one node, with no LAB_SHAPE"
	build_kind
	build_shape
	[[ $KIND != cri-dockerd ]] || set -- form # a copy of Docker's images would take as long as loading them
	saved=$LAB_HOME/saved/$KIND-$SHAPE-$version-$count-$etcd
	if [[ $1 == form || $(stamp_of "$saved") != "$(saved_stamp)" ]]; then
		timed "forming the cluster with kubeadm" form_cluster "$version" "$count" "$etcd"
		[[ $1 == init ]] || return 0
		save_cluster "$saved"
	fi
	timed "booting the saved cluster" restore_cluster "$saved"
}

# The oldest patch that the lab has of the etcd minor that kubeadm pairs with this Kubernetes.
default_etcd() {
	local minor version
	minor=$(kubeadm_images "$1" | sed -n 's|.*/etcd:\([0-9]*\.[0-9]*\.\).*|\1|p')
	for version in $ETCD_VERSIONS; do
		[[ $version != "$minor"* ]] || break
	done
	echo "$version"
}

# The month is part of it, so that certificates always have most of their year left.
saved_stamp() { cat "$SCRIPTS"/{cluster,saved,kinds,shapes}.sh "$SCRIPTS"/shapes/* <(date +%Y-%m) | digest; }

save_cluster() {
	local saved=$1 node nodes state
	nodes=$(running '*')
	for node in $(control_plane); do spawn stop_controllers "$node"; done
	join
	# A copy must not wait for the leases of dead leaders, nor show their pods as Ready.
	on cp1 kubectl -n kube-system delete --wait=false --force lease/kube-scheduler lease/kube-controller-manager >/dev/null 2>&1
	on cp1 kubectl -n kube-system delete --wait=false --force pods --all >/dev/null 2>&1
	! is_vm cp1 || on cp1 sync
	for node in $nodes; do spawn power_off "$node"; done
	join
	rm -rf "$saved"
	for node in $nodes; do
		state=$LAB_HOME/nodes/$node
		rm -rf "$state"/upper/var/log/{pods,containers,journal}/* "$state"/{kubelet/pods,containerd,root,work} "$state"/*.log
		mkdir -p "$saved"
		mv "$state" "$saved/$node"
	done
	down
	saved_stamp >"$saved/.stamp"
}

stop_controllers() {
	# shellcheck disable=SC2016 # expanded on the node
	on "$1" sh -ec 'systemctl stop kubelet
		for name in kube-scheduler kube-controller-manager; do
			for id in $(ctr -n k8s.io containers list -q "labels.\"io.kubernetes.container.name\"==$name"); do
				ctr -n k8s.io tasks kill -s KILL "$id" || true
			done
		done'
}

restore_cluster() {
	local disks node
	mkdir "$LAB_HOME/nodes"
	for disks in "$1"/*; do spawn restore_disks "$disks"; done
	join
	for node in lb "${ETCD_HOSTS[@]}"; do [[ ! -d $1/$node ]] || boot "$node"; done
	# etcd members that start together wait 7 s for each other's corruption check, so they take turns.
	for disks in "$1"/cp?; do
		node=${disks##*/}
		boot "$node"
		[[ $SHAPE == external-etcd ]] ||
			poll "$(patience 60)" "etcd on $node" on "$node" curl -fsS -m 1 -o /dev/null http://127.0.0.1:2381/metrics
	done
	[[ ! -d $1/w1 ]] || boot w1
	wait_serving
}

# The store is a new one, with no trace of earlier containers, so that no pod counts a restart.
restore_disks() {
	local node=${1##*/}
	cp -a --sparse=always "$1" "$LAB_HOME/nodes/$node"
	[[ ! $node =~ ^(cp|w) ]] || is_vm "$node" || clone_store "$LAB_HOME/nodes/$node/containerd"
}
