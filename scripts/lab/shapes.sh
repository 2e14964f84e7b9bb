# shellcheck shell=bash
# The ways of building a cluster, which LAB_SHAPE chooses.

SHAPES='plain haproxy keepalived worker external-etcd loaded loaded-worker'
ETCD_HOSTS=(etcd1 etcd2 etcd3)

default_node_count() { if [[ $SHAPE =~ haproxy|keepalived|worker ]]; then echo 3; else echo 1; fi; }

control_plane_endpoint() {
	case $SHAPE in
	haproxy | *worker) echo "$(address lb):6443" ;;
	keepalived) echo "$(address vip):8443" ;;
	*) echo "$(address cp1):6443" ;;
	esac
}

build_shape() { [[ ! $SHAPE =~ worker|loaded ]] || build_tool workload; }

# before_kubeadm ETCD_VERSION runs once the control-plane nodes have booted.
before_kubeadm() {
	local node
	case $SHAPE in
	haproxy | *worker) boot lb && start_haproxy lb ;;
	keepalived) for node in $(control_plane); do start_haproxy "$node" && start_keepalived "$node"; done ;;
	external-etcd) start_external_etcd "$1" ;;
	esac
	[[ $SHAPE != loaded* ]] || write_api_server_files
}

# after_kubeadm VERSION
after_kubeadm() {
	[[ $SHAPE != *worker ]] || add_worker "$1"
	[[ $SHAPE != loaded* ]] || timed "filling the cluster" load_cluster
}

# shape_config ETCD_TAG prints the shape's part of the ClusterConfiguration.
shape_config() {
	local host endpoints=() pki=/etc/kubernetes/pki
	if [[ $SHAPE == external-etcd ]]; then
		for host in "${ETCD_HOSTS[@]}"; do endpoints+=("\"https://$(address "$host"):2379\","); done
		echo "etcd: {external: {endpoints: [${endpoints[*]}], caFile: $pki/etcd/ca.crt,"
		echo "  certFile: $pki/apiserver-etcd-client.crt, keyFile: $pki/apiserver-etcd-client.key}}"
	else
		echo "etcd: {local: {imageTag: \"$1\"}}"
	fi
	[[ $SHAPE != loaded* ]] || cat "$SCRIPTS/shapes/loaded-kubeadm.yaml"
}

start_haproxy() {
	local node endpoint
	endpoint=$(control_plane_endpoint)
	{
		sed "s/PORT/${endpoint#*:}/" "$SCRIPTS/shapes/haproxy.cfg"
		for node in $(control_plane); do echo "    server $node $(address "$node"):6443 check verify none"; done
	} | on "$1" tee /etc/haproxy/haproxy.cfg >/dev/null
	on "$1" systemctl enable --quiet --now haproxy 2>/dev/null
}

start_keepalived() {
	local priority=100
	[[ $1 != cp1 ]] || priority=101
	sed "s/PRIORITY/$priority/; s/ADDRESS/$(address vip)/" "$SCRIPTS/shapes/keepalived.conf" |
		on "$1" tee /etc/keepalived/keepalived.conf >/dev/null
	on "$1" systemctl restart keepalived
}

# As in kubeadm's guide, the control plane gets only the CA's certificate and its own client certificate.
start_external_etcd() {
	local host members='' names='' phase pki=/etc/kubernetes/pki
	for host in "${ETCD_HOSTS[@]}"; do
		members+="${members:+,}$host=https://$(address "$host"):2380" names+="$(address "$host"), "
	done
	printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: %s\netcd: {local: {serverCertSANs: [%s]}}\n' \
		"$(on cp1 kubeadm version -o short)" "$names" | on cp1 tee /root/etcd-certificates.yaml >/dev/null
	for phase in etcd-ca etcd-server apiserver-etcd-client; do
		kubeadm_on cp1 init phase certs "$phase" --config /root/etcd-certificates.yaml
	done
	for host in "${ETCD_HOSTS[@]}"; do
		boot "$host"
		on cp1 tar -c -C "$pki" etcd | on "$host" tar -x -C /etc
		sed "s|VERSION|$1|; s|ADDRESS|$(address "$host")|; s|MEMBERS|$members|" "$SCRIPTS/shapes/etcd.service" |
			on "$host" tee /etc/systemd/system/etcd.service >/dev/null
		on "$host" systemctl enable --quiet --now etcd
	done
	on cp1 rm "$pki"/etcd/{ca.key,server.crt,server.key}
}

add_worker() {
	prepare w1 "$1"
	join_node w1
	start_proxy
	on cp1 kubectl apply -f - <"$SCRIPTS/shapes/callers.yaml" >/dev/null
	on cp1 kubectl rollout status deployment/callers --timeout=180s >/dev/null
}

write_api_server_files() {
	local node secret
	secret=$(head -c 32 /dev/urandom | base64)
	for node in $(control_plane); do
		on "$node" tee /etc/kubernetes/audit.yaml >/dev/null <<-END
			apiVersion: audit.k8s.io/v1
			kind: Policy
			omitStages: [RequestReceived]
			rules: [{level: Metadata}]
		END
		on "$node" tee /etc/kubernetes/encryption.yaml >/dev/null <<-END
			apiVersion: apiserver.config.k8s.io/v1
			kind: EncryptionConfiguration
			resources:
			- resources: [secrets]
			  providers: [{aescbc: {keys: [{name: lab, secret: $secret}]}}, {identity: {}}]
		END
	done
}

load_cluster() {
	on cp1 /opt/tools/workload fill
	on cp1 tee /etc/systemd/system/workload@.service <"$SCRIPTS/shapes/workload@.service" >/dev/null
	on cp1 systemctl enable --quiet --now workload@webhook workload@watch
	sed "s|ADDRESS|$(address cp1)|; s|CA_BUNDLE|$(on cp1 base64 -w 0 /etc/kubernetes/pki/ca.crt)|" "$SCRIPTS/shapes/loaded-objects.yaml" |
		on cp1 kubectl apply -f - >/dev/null
}
