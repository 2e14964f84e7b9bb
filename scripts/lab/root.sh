# shellcheck shell=bash
# The Debian root that every node boots, read-only, under an overlay of its own.

PACKAGES=systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iproute2,iptables,nftables,conntrack
PACKAGES+=,ethtool,procps,kmod,curl,jq,patch,time,busybox-static,openssh-server,python3,docker-registry,haproxy,keepalived

build_root() {
	local root=$LAB_HOME/root
	install_host_tools
	spawn from_testing "$LAB_HOME/tools/containerd-2" containerd
	spawn bootstrap "$root" "$PACKAGES"
	join
	configure_root "$root"
	configure_registry "$root"
	configure_ssh "$root"
}

# bootstrap DIRECTORY PACKAGES
bootstrap() {
	[[ $(stamp_of "$1") != "$2" ]] || return 0
	rm -rf "$1"
	mmdebstrap --quiet --variant=required --dpkgopt=force-unsafe-io --include="$2" \
		bookworm "$1" "deb ${LAB_DEBIAN_MIRROR:-http://deb.debian.org/debian} bookworm main"
	rm "$1/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
	echo "$2" >"$1/.stamp"
}

install_host_tools() {
	command -v mmdebstrap >/dev/null && command -v ip >/dev/null && command -v ssh >/dev/null && command -v pgrep >/dev/null && return
	install_packages mmdebstrap debian-archive-keyring iproute2 procps openssh-client
}

install_packages() {
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

configure_root() {
	local root=$1 unit
	: >"$root/etc/machine-id"
	: >"$root/etc/resolv.conf"
	mkdir -p "$root"/{share,opt/kube,var/log/journal,etc/kubernetes/manifests,etc/cni/net.d}
	cp -r "$SCRIPTS/rootfs/." "$root"
	cp -a "$LAB_HOME/tools/containerd-2" "$root/opt"
	ln -sf ../kubelet.service "$root/etc/systemd/system/multi-user.target.wants/"
	rm -f "$root/etc/systemd/system/multi-user.target.wants/haproxy.service"
	# These units would act on the host's kernel or terminals, or are of no use to a node.
	for unit in systemd-{sysctl,modules-load,binfmt,remount-fs,random-seed,pstore}.service \
		{console-getty,docker-registry,e2scrub_reap}.service getty.target \
		{fstrim,e2scrub_all,apt-daily,apt-daily-upgrade,dpkg-db-backup}.timer; do
		ln -sf /dev/null "$root/etc/systemd/system/$unit"
	done
}

configure_ssh() {
	local root=$1 dir=$LAB_HOME/ssh
	install -d -m 700 "$dir" "$root/root/.ssh"
	[[ -e $dir/key ]] || ssh-keygen -q -t ed25519 -N '' -C lab -f "$dir/key"
	cp "$dir/key.pub" "$root/root/.ssh/authorized_keys"
	echo "cp* $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$dir/known_hosts"
	cat >"$dir/config" <<-END
		Host cp? w?
		  User root
		  IdentityFile "$dir/key"
		  IdentitiesOnly yes
		  UserKnownHostsFile "$dir/known_hosts"
		  HostKeyAlias cp
		  ProxyCommand nsenter --net=/run/netns/$NET "$root/bin/busybox" nc $SUBNET.\$(echo %h | sed 's/cp/1/; s/w/2/') %p
	END
}
