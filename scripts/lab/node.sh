# shellcheck shell=bash
# One node: systemd as PID 1 of its own mount, PID, cgroup, UTS, IPC and network namespaces.
# Booting passes through three processes: supervise (outside), confine and become_node (inside).

# Without these capabilities a node cannot load modules, set the clock or restart the machine.
DROPPED=-sys_module,-sys_time,-sys_boot,-sys_rawio

known_node() { [[ -d $LAB_HOME/nodes/$1 && $1 =~ ^(cp[1-9]|w1|etcd[1-3]|lb|registry)$ ]] || die "there is no node $1; see \`lab init\`"; }

control_plane() { running 'cp?'; }

kubelets() { running 'cp?' && running 'w?'; }

# running PATTERN prints the names of the hosts that match and are up.
running() {
	local state
	for state in "$LAB_HOME"/nodes/$1; do
		if init_pid "${state##*/}" >/dev/null; then echo "${state##*/}"; fi
	done
}

boot() {
	local node=$1 state=$LAB_HOME/nodes/$1
	! init_pid "$node" >/dev/null || return 0
	mkdir -p "$state"/{root,upper,work}
	disconnect "$node"
	connect "$node"
	(delegated "$node" setsid "$LAB" _supervise "$node") </dev/null >"$state/boot.log" 2>&1 &
	poll "$(patience 60)" "$node to boot" booted "$node"
}

booted() {
	tail "$LAB_HOME/nodes/$1/boot.log"
	local pid
	pid=$(init_pid "$1") && [[ $(<"/proc/$pid/comm") =~ ^(systemd|qemu) ]] && on "$1" systemctl is-active containerd
}

# patience SECONDS allows for a virtual machine under software emulation.
patience() { if is_vm cp1; then echo $(($1 * 6)); else echo "$1"; fi; }

supervise() {
	create_cgroups "$1"
	echo $$ >"$LAB_HOME/nodes/$1/supervisor"
	exec nsenter --net="/run/netns/$NET-$1" unshare --mount --pid --uts --ipc --fork --kill-child "$LAB" _confine "$1"
}

confine() {
	enter_cgroups "$1"
	exec unshare --cgroup "$LAB" _node "$1"
}

become_node() {
	local node=$1 state=$LAB_HOME/nodes/$1 name unified=0
	! is_vm "$node" || become_vm "$node"
	mount -t overlay overlay -o "lowerdir=$LAB_HOME/root,upperdir=$state/upper,workdir=$state/work" "$state/root"
	cd "$state/root" || exit
	# An overlay cannot be the upper layer of another, so these live outside it.
	for name in containerd docker kubelet etcd; do
		mkdir -p "$state/$name" "var/lib/$name"
		mount --bind "$state/$name" "var/lib/$name"
	done
	mount --bind "$LAB_HOME/share" share
	for name in kube images etcd tools; do mount --bind -o ro,X-mount.mkdir "$LAB_HOME/$name" "opt/$name"; done
	mount -t tmpfs -o mode=755 tmpfs run
	mount_devices
	mount_kernel_views
	echo "$node" >etc/hostname
	write_hosts >etc/hosts
	! unified_host || unified=1
	mkdir -p .host
	pivot_root . .host
	hash -r
	umount -l /.host
	mount --make-rshared /
	exec setpriv --bounding-set="$DROPPED" \
		env -i container=lab SYSTEMD_UNIFIED_CGROUP_HIERARCHY=$unified /lib/systemd/systemd
}

write_hosts() {
	local node
	echo '127.0.0.1 localhost'
	echo "$(address registry) registry.lab registry"
	for node in cp{1..9} w1 etcd{1..3} lb; do echo "$(address "$node") $node"; done
}

mount_devices() {
	mount -t tmpfs -o mode=755 tmpfs dev
	cp -a /dev/{null,zero,full,random,urandom,tty} dev/
	mkdir dev/pts dev/shm
	mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
	ln -s pts/ptmx dev/ptmx
	ln -s null dev/kmsg
	ln -s null dev/console
}

mount_kernel_views() {
	local setting name
	mount -t proc proc proc
	mount --bind -o ro proc/sys proc/sys
	# These belong to the node's network namespace, and pod networking must set them.
	mount --bind proc/sys/net/ipv4 proc/sys/net/ipv4
	mount -o remount,bind,rw proc/sys/net/ipv4
	echo 1 >proc/sys/net/ipv4/ip_forward
	# The kubelet insists on these machine-wide settings; it gets private copies.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		name=${setting%=*}
		echo "${setting#*=}" >"run/.${name##*/}"
		[[ ! -e proc/sys/$name ]] || mount --bind "run/.${name##*/}" "proc/sys/$name"
	done
	mount -t sysfs -o ro sysfs sys
	mount_cgroups sys/fs/cgroup
}

# The recorded PID may have gone to another process since, hence the look at its command line.
init_pid() {
	local supervisor
	read -r supervisor 2>/dev/null <"$LAB_HOME/nodes/$1/supervisor" || return 1
	grep -qsxz _confine "/proc/$supervisor/cmdline" && pgrep -P "$supervisor"
}

node_root() {
	local pid
	pid=$(init_pid "$1") || die "$1 is not running"
	! is_vm "$1" || die "the host cannot see the files of a virtual machine; use \`lab exec\`"
	echo "/proc/$pid/root"
}

# become_command NODE COMMAND...
become_command() {
	local pid
	pid=$(init_pid "$1") || die "$1 is not running"
	local command=(/usr/bin/env -i HOME=/root "TERM=${TERM:-dumb}" KUBECONFIG=/etc/kubernetes/admin.conf
		PATH=/share:/usr/local/bin:/usr/sbin:/usr/bin "${@:2}")
	! is_vm "$1" || become_vm_command "$1" "${command[@]}"
	exec nsenter -t "$pid" -a -r -w /usr/bin/setpriv --bounding-set="$DROPPED" "${command[@]}"
}

on() (become_command "$@")

power_off() {
	local pid
	if pid=$(init_pid "$1"); then
		kill -KILL "$pid"
		poll 60 "$1 to stop" test ! -e "/proc/$pid"
	fi
	disconnect_vm "$1"
	rm -f "$LAB_HOME/nodes/$1/supervisor"
	remove_cgroups "$1"
	disconnect "$1"
}

reboot_node() {
	known_node "$1"
	power_off "$1"
	boot "$1"
}

down() {
	local state
	for state in "$LAB_HOME"/nodes/*; do
		[[ ! -d $state ]] || spawn power_off "${state##*/}"
	done
	join
	delete_bridge
	rm -rf "$LAB_HOME/nodes"
}
