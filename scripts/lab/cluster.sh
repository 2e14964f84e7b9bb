# shellcheck shell=bash
# Forming a cluster with kubeadm, and telling when it works.

# form_cluster VERSION NODES ETCD
form_cluster() {
	local version=$1 count=$2 key i
	create_bridge
	for ((i = 1; i <= count; i++)); do spawn prepare "cp$i" "$version"; done
	join
	before_kubeadm "$3"
	key=$(on cp1 kubeadm certs certificate-key)
	kubeadm_config "$version" "$3" "$key" | on cp1 tee /root/kubeadm.yaml >/dev/null
	kubeadm_on cp1 init --config /root/kubeadm.yaml --upload-certs
	# kubeadm refuses to upgrade a cluster that has no CoreDNS, so its objects stay, without pods.
	on cp1 kubectl -n kube-system scale deployment coredns --replicas=0 >/dev/null
	for ((i = 2; i <= count; i++)); do join_node "cp$i" --control-plane --certificate-key "$key"; done
	after_kubeadm "$version"
	wait_serving
}

prepare() {
	local node=$1 version=$2 install=(ln -s) masquerade=false
	create_disks "$node"
	boot "$node"
	start_runtime "$node"
	! is_vm "$node" || install=(cp) # SELinux does not let systemd run a program from the host's directory
	on "$node" "${install[@]}" "/opt/kube/$version/bin/"{kubeadm,kubelet,kubectl} /usr/local/bin/
	# No node has a route to another's pods, so a worker's pods use its address.
	[[ $node == cp* ]] || masquerade=true
	# A node is Ready only with a pod network, although the control plane uses the host's.
	on "$node" tee /etc/cni/net.d/lab.conflist >/dev/null <<-END
		{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp", "ipMasq": $masquerade,
		 "ipam": {"type": "host-local", "subnet": "10.244.$(($(host_number "$node") - 10)).0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	END
}

# kubeadm_config VERSION ETCD CERTIFICATE_KEY
kubeadm_config() {
	local tag=$2-0
	# As on most clusters, the tag is left unset where it is kubeadm's own choice.
	[[ $(kubeadm_images "$1") != *"/etcd:$tag"* ]] || tag=
	cat <<-END
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: InitConfiguration
		certificateKey: "$3"
		localAPIEndpoint: {advertiseAddress: $(address cp1)}
		nodeRegistration: {ignorePreflightErrors: [all], imagePullPolicy: Never, criSocket: "$(cri_socket)"}
		timeouts: {controlPlaneComponentHealthCheck: $(patience 240)s, kubernetesAPICall: $(patience 60)s}
		---
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: ClusterConfiguration
		kubernetesVersion: v$1
		controlPlaneEndpoint: $(control_plane_endpoint)
		$(shape_config "$tag")
		proxy: {disabled: true}
		---
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		cgroupDriver: $(cgroup_driver)
		failSwapOn: false
		imageGCHighThresholdPercent: 100
		evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
		---
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		# Zeros leave connection tracking alone: its limits are the host's.
		conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
	END
}

kubeadm_on() {
	local log=$LAB_HOME/nodes/$1/kubeadm.log
	on "$1" kubeadm "${@:2}" >"$log" 2>&1 || die "kubeadm $2 failed on $1: $(tail -20 "$log")"
}

# join_node NODE FLAG...
join_node() {
	local command
	read -ra command <<<"$(on cp1 kubeadm token create --print-join-command)"
	kubeadm_on "$1" "${command[@]:1}" "${@:2}" --cri-socket "$(cri_socket)" --skip-phases preflight
}

start_proxy() {
	on cp1 sed -i '/^proxy:/d' /root/kubeadm.yaml
	kubeadm_on cp1 init phase addon kube-proxy --config /root/kubeadm.yaml
	# Only this key changes: the rest of the ConfigMap may be ahead of the file by now.
	on cp1 sh -ec 'kubectl -n kube-system get configmap kubeadm-config -o json |
		jq ".data.ClusterConfiguration |= sub(\"\nproxy:\n  disabled: true\"; \"\nproxy: {}\")" | kubectl replace -f -' >/dev/null
	local node
	for node in $(kubelets); do
		poll 90 "the kubernetes Service on $node" on "$node" curl -fsSk -m 1 https://10.96.0.1/livez
	done
}

# shellcheck disable=SC2120 # the entry point passes node names
wait_serving() {
	local node nodes=${*:-$(control_plane)}
	[[ -n $nodes ]] || die "no node is running"
	for node in $nodes; do poll "$(patience 180)" "the control plane on $node" serving "$node"; done
}

serving() { if is_vm "$1"; then vm_serving "$1"; else on "$1" lab-serving; fi; }

# kubeadm's probes start late, so this comes 10 to 20 s after the pods serve.
wait_ready() {
	local node
	wait_serving
	for node in $(control_plane); do
		on "$node" kubectl -n kube-system wait --for=condition=Ready --timeout=180s pod \
			--selector tier=control-plane --field-selector "spec.nodeName=$node" >/dev/null
	done
}
