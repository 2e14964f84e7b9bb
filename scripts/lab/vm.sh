# shellcheck shell=bash
# A node in a virtual machine, with Debian's kernel: cgroup v2, AppArmor or SELinux, and power cuts that lose
# what was not synced. QEMU runs in the namespaces and cgroups that systemd has on any other node.

VM_PACKAGES=linux-image-amd64,udev,apparmor,selinux-policy-default,policycoreutils

# Programs prefer these features where they exist, and software emulation makes each of them slow.
VM_CPU=max,erms=off,fsrm=off,la57=off,smap=off,pku=off,avx=off,avx2=off
# The kernel would otherwise read the time from an emulated device, which Go programs do all the time.
VM_KERNEL_OPTIONS='clocksource=tsc tsc=reliable mitigations=off init_on_alloc=0'

# Emulation runs the control plane about twenty times slower, so that it would miss its own deadlines and lose its leases.
# The guest's clock is slowed by this factor, by telling its kernel that the processor's counter runs that much faster.
VM_CLOCK_FACTOR=2

is_vm() { [[ $KIND == vm-* && $1 == cp1 ]]; }

vm_stamp() {
	{
		store_stamp
		declare -f build_vm
		find "$SCRIPTS"/kinds/{containerd-2,vm} -type f -print0 | LC_ALL=C sort -z | xargs -0 cat
	} | digest
}

build_vm() {
	local vm=$LAB_HOME/vm root=$LAB_HOME/vm/root
	[[ $(stamp_of "$vm") != "$(vm_stamp)" ]] || return 0
	command -v qemu-system-x86_64 >/dev/null && command -v qemu-img >/dev/null || install_packages qemu-system-x86 qemu-utils
	mkdir -p "$vm"
	timed "the virtual machine's root" bootstrap "$root" "$PACKAGES,$VM_PACKAGES"
	configure_root "$root"
	lay_over "$root" containerd-2 vm
	sed -i '/^disable_apparmor\|^restrict_oom/d' "$root/etc/containerd/config.toml"
	ln -sf ../lab-{network,mounts}.service "$root/etc/systemd/system/multi-user.target.wants/"
	cp -a "$LAB_HOME/root/etc/ssh" "$root/etc"
	cp -a "$LAB_HOME/root/root/.ssh" "$root/root"
	# SELinux gives a session its label through PAM.
	sed -i '/PAM/d' "$root/etc/ssh/sshd_config.d/lab.conf"
	echo cp1 >"$root/etc/hostname"
	write_hosts >"$root/etc/hosts"
	mkdir -p "$root"/{share,opt/kube,opt/images,var/lib/containerd}
	unshare --mount --pid --fork --root="$root" --mount-proc setfiles -m -e /proc /etc/selinux/default/contexts/files/file_contexts /
	rm -rf "$vm"/*.img "$LAB_HOME"/saved/vm-*
	mke2fs -q -t ext4 -d "$root" "$vm/root.img" 8G >/dev/null
	mke2fs -q -t ext4 -d "$LAB_HOME/store" "$vm/store.img" 12G >/dev/null
	vm_stamp >"$vm/.stamp"
}

create_vm_disks() {
	local disk
	for disk in root store; do
		qemu-img create -q -f qcow2 -F raw -b "$LAB_HOME/vm/$disk.img" "$LAB_HOME/nodes/$1/$disk.qcow2"
	done
}

become_vm() {
	local state=$LAB_HOME/nodes/$1 root=$LAB_HOME/vm/root security='' accelerator=kvm:tcg clock='' mac
	# Some hosts have a /dev/kvm in which no guest boots.
	if ! grep -qwE 'vmx|svm' /proc/cpuinfo; then
		accelerator=tcg
		clock=$(awk -v factor=$VM_CLOCK_FACTOR '/^cpu MHz/ {printf "tsc_early_khz=%d", $4 * 1000 * factor; exit}' /proc/cpuinfo)
	fi
	[[ $KIND != vm-selinux ]] || security='security=selinux enforcing=1'
	# The node's address passes from its network namespace to the guest.
	mac=$(hardware_address "$1")
	ip -batch - <<-END
		address flush dev eth0
		link set eth0 address 02:00:00:00:01:01
		link add br0 up type bridge
		tuntap add tap0 mode tap
		link set tap0 up master br0
		link set eth0 master br0
	END
	exec qemu-system-x86_64 -machine "q35,accel=$accelerator" -cpu "$VM_CPU" -smp 2 -m 4G -nodefaults -display none -serial stdio \
		-kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
		-append "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 $VM_KERNEL_OPTIONS $clock $security" \
		-drive "file=$state/root.qcow2,if=virtio" -drive "file=$state/store.qcow2,if=virtio" -device virtio-rng-pci \
		-netdev tap,id=lab,ifname=tap0,script=no,downscript=no -device "virtio-net-pci,netdev=lab,mac=$mac,romfile=" \
		-virtfs "local,path=$LAB_HOME/share,mount_tag=share,security_model=none" \
		-virtfs "local,path=$LAB_HOME/kube,mount_tag=kube,security_model=none,readonly=on" \
		-virtfs "local,path=$LAB_HOME/images,mount_tag=images,security_model=none,readonly=on"
}

# become_vm_command NODE COMMAND... shares one connection, since a login takes seconds under emulation.
become_vm_command() {
	exec ssh -F "$LAB_HOME/ssh/config" -o KexAlgorithms=curve25519-sha256 -o ConnectTimeout=30 -o ControlMaster=auto \
		-o ControlPersist=1h -S "$LAB_HOME/nodes/$1/ssh" "$1" "cd /; exec $(printf '%q ' "${@:2}")"
}

# disconnect_vm NODE ends that connection, and with it the commands that a power cut has left waiting.
disconnect_vm() {
	local socket=$LAB_HOME/nodes/$1/ssh
	[[ ! -S $socket ]] || ssh -F "$LAB_HOME/ssh/config" -S "$socket" -O exit "$1" 2>/dev/null || rm -f "$socket"
}

# vm_serving NODE is lab-serving from outside. Polled inside, that would take the processors from the control plane.
vm_serving() {
	local config=$LAB_HOME/nodes/$1/admin.conf lease renewed
	sleep 2
	(umask 077 && on "$1" cat /etc/kubernetes/admin.conf >"$config") || return
	local kubectl=(nsenter --net="/run/netns/$NET" env -i "$LAB_HOME/kube/${KUBE_VERSIONS##* }/bin/kubectl"
		--kubeconfig="$config" --cache-dir="$config.cache" --request-timeout=20s --namespace=kube-system)
	"${kubectl[@]}" get --raw=/readyz || return
	for lease in kube-scheduler kube-controller-manager; do
		renewed=$("${kubectl[@]}" get lease "$lease" -o 'jsonpath={.spec.renewTime}') || return
		[[ -n $renewed ]] && (($(on "$1" date +%s) - $(date -d "$renewed" +%s) < 8)) || die "$lease has no leader"
	done
	"${kubectl[@]}" wait --timeout=5s --for=condition=Ready "node/$1" &&
		"${kubectl[@]}" wait --timeout=5s '--for=jsonpath={.status.phase}=Running' \
			pod/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}-"$1"
}
