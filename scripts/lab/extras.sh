# shellcheck shell=bash
# What a test adds to a running cluster.

# start_coredns gives the Deployment pods. conda-forge has one old CoreDNS, so that is in the image of every tag, and the
# Corefile is one that it can read.
start_coredns() {
	local prefix=$LAB_HOME/tools/coredns name corefile='.:53 {\n    errors\n    health\n    ready\n    whoami\n}\n'
	[[ -x $prefix/bin/coredns ]] || micromamba create -q -y -p "$prefix" --override-channels -c conda-forge coredns >/dev/null
	[[ -e $(archive_of coredns:lab) ]] || pack coredns:lab '"Entrypoint":["coredns"]' fill_coredns "$prefix/bin/coredns"
	for name in $(kubelets); do on "$name" ctr -n k8s.io images import /opt/images/coredns_lab.tar >/dev/null; done
	for name in $(placeholders | grep coredns); do provide_image "$name" coredns; done
	on cp1 kubectl -n kube-system patch configmap coredns -p "{\"data\": {\"Corefile\": \"$corefile\"}}" >/dev/null
	on cp1 kubectl -n kube-system scale deployment coredns --replicas=2 >/dev/null
	on cp1 kubectl -n kube-system rollout status deployment coredns --timeout=120s >/dev/null
}

fill_coredns() {
	fill_program "$1"
	from_root /lib/x86_64-linux-gnu/lib{c.so.6,pthread.so.0}
}

# join_control_plane NODE VERSION
join_control_plane() {
	local key
	[[ $1 =~ ^cp[2-9]$ && ! -d $LAB_HOME/nodes/$1 ]] || die "$1 is not the name of a new control-plane node"
	prepare "$1" "$2"
	key=$(on cp1 kubeadm certs certificate-key)
	kubeadm_on cp1 init phase upload-certs --upload-certs --certificate-key "$key"
	join_node "$1" --control-plane --certificate-key "$key"
	wait_serving "$1"
}
