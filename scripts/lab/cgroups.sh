# shellcheck shell=bash
# A node's cgroups. They are children of the caller's, so that its limits still hold, except on a
# cgroup v2 host with systemd: there only a delegated scope can hand controllers on.

unified_host() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# delegated NODE COMMAND... becomes the command, in a cgroup that the lab may divide.
delegated() {
	if unified_host && [[ -d /run/systemd/system ]]; then
		exec systemd-run --quiet --scope --collect --property=Delegate=yes --description="kubestep lab node $1" "${@:2}"
	fi
	exec "${@:2}"
}

# Makes the node's cgroups and lists them in its state directory.
create_cgroups() {
	if unified_host; then create_cgroup_v2 "$1"; else create_cgroups_v1 "$1"; fi >"$LAB_HOME/nodes/$1/cgroups"
}

create_cgroups_v1() {
	local controller path dir
	while IFS=: read -r _ controller path; do
		controller=${controller#name=}
		dir=/sys/fs/cgroup/${controller:-unified}
		[[ -d $dir ]] || continue
		dir+=${path%/}/$NET-$1
		mkdir -p "$dir"
		if [[ $controller == cpuset ]]; then
			cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
			cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
		fi
		echo "$dir"
	done </proc/self/cgroup
}

# A v2 cgroup that hands controllers on can hold no process, so the supervisor steps aside into a leaf.
create_cgroup_v2() {
	local own controller
	own=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
	if [[ -d /run/systemd/system ]]; then
		mkdir "$own/supervisor"
		echo 0 >"$own/supervisor/cgroup.procs"
		sed 's/[^ ]\+/+&/g' "$own/cgroup.controllers" >"$own/cgroup.subtree_control"
	fi
	for controller in cpu memory pids; do
		grep -qw "$controller" "$own/cgroup.subtree_control" ||
			die "cgroup $own does not hand on the $controller controller; run the lab on a host with systemd"
	done
	mkdir -p "$own/$NET-$1"
	echo "$own/$NET-$1"
}

enter_cgroups() {
	local dir
	while read -r dir; do echo 0 >"$dir/cgroup.procs"; done <"$LAB_HOME/nodes/$1/cgroups"
}

# Runs in the node's cgroup namespace, so each mount shows the node's own subtree only.
mount_cgroups() {
	local target=$1 controller name
	if unified_host; then
		mount -t cgroup2 cgroup2 "$target"
		return
	fi
	mount -t tmpfs -o mode=755 tmpfs "$target"
	while IFS=: read -r _ controller _; do
		name=${controller#name=}
		name=${name:-unified}
		[[ -d /sys/fs/cgroup/$name ]] || continue
		mkdir "$target/$name"
		case $controller in
		'') mount -t cgroup2 cgroup2 "$target/$name" ;;
		name=*) mount -t cgroup -o "none,$controller" cgroup "$target/$name" ;;
		*) mount -t cgroup -o "$controller" cgroup "$target/$name" ;;
		esac
	done </proc/self/cgroup
}

remove_cgroups() {
	local list=$LAB_HOME/nodes/$1/cgroups dir
	[[ -e $list ]] || return 0
	while read -r dir; do poll 10 "$dir to empty" remove_cgroup "$dir"; done <"$list"
	rm "$list"
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +; }
