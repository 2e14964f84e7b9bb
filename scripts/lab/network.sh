# shellcheck shell=bash
# One bridge in a namespace of its own, with no way out, and a namespace for each node.

NET=kubeadm-lab SUBNET=10.77.0

host_number() {
	case $1 in
	registry) echo 2 ;;
	lb) echo 3 ;;
	vip) echo 100 ;;
	cp*) echo "1${1#cp}" ;;
	w*) echo "2${1#w}" ;;
	etcd*) echo "3${1#etcd}" ;;
	esac
}

address() { echo "$SUBNET.$(host_number "$1")"; }

# It is fixed, so that the other nodes' ARP entries survive this one's reboot.
hardware_address() { printf '02:00:00:00:00:%02x' "$(host_number "$1")"; }

create_bridge() {
	[[ ! -e /run/netns/$NET ]] || return 0
	ip netns add "$NET"
	ip -n "$NET" -batch - <<-END
		link add br0 up address 02:00:00:00:00:01 type bridge
		address add $SUBNET.1/24 dev br0
	END
}

connect() {
	local node=$1
	create_bridge
	ip netns add "$NET-$node"
	ip -n "$NET" link add "$node" up master br0 type veth peer name eth0 netns "$NET-$node"
	ip -n "$NET-$node" -batch - <<-END
		link set lo up
		link set eth0 up address $(hardware_address "$node")
		address add $(address "$node")/24 dev eth0
		route add default dev eth0
	END
}

# Firewall rules and tracked connections go with the namespace, as they do in a real reboot.
disconnect() {
	[[ -e /run/netns/$NET-$1 ]] || return 0
	ip -n "$NET" link delete "$1" 2>/dev/null || true
	ip netns delete "$NET-$1"
}

delete_bridge() { [[ ! -e /run/netns/$NET ]] || ip netns delete "$NET"; }
