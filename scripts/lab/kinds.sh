# shellcheck shell=bash
# The kinds of node, which LAB_NODE chooses. Each is the Debian root with files from kinds/ laid over it.

NODE_KINDS='containerd-2 containerd-1.6 cri-dockerd cri-o-model vm-apparmor vm-selinux'
CRI_DOCKERD=github.com/Mirantis/cri-dockerd@v0.4.3

# The commands that follow `lab init` find the cluster's kind in a file.
choose_kind() {
	[[ " $NODE_KINDS " == *" $1 "* ]] || die "LAB_NODE is $1, and must be one of: $NODE_KINDS"
	[[ " $SHAPES " == *" $2 "* ]] || die "LAB_SHAPE is $2, and must be one of: $SHAPES"
	KIND=$1 SHAPE=$2
	echo "$KIND $SHAPE" >"$LAB_HOME/kind"
}

load_kind() { read -r KIND SHAPE 2>/dev/null <"$LAB_HOME/kind" || KIND=containerd-2 SHAPE=plain; }

cgroup_driver() { if [[ $KIND == containerd-1.6 ]]; then echo cgroupfs; else echo systemd; fi; }

cri_socket() {
	case $KIND in
	cri-dockerd) echo unix:///run/cri-dockerd.sock ;;
	# With CRI-O's own path, the kubelet would also ask that socket for statistics, over HTTP.
	cri-o-model) echo unix:///run/cri-o-model/model.sock ;;
	*) echo unix:///run/containerd/containerd.sock ;;
	esac
}

# build_tool NAME compiles one of tools/, which nodes see in /opt/tools.
build_tool() { (cd "$REPO" && CGO_ENABLED=0 go build -buildvcs=false -ldflags='-s -w' -o "$LAB_HOME/tools/" "./scripts/lab/tools/$1"); }

# from_testing DIRECTORY PACKAGE... unpacks packages of Debian testing, without what they depend on.
from_testing() (
	local target=$1 package work
	[[ ! -d $target ]] || return 0
	work=$(mktemp -d -p "$LAB_HOME")
	cd "$work" || exit
	mkdir lists
	echo "deb ${LAB_DEBIAN_MIRROR:-http://deb.debian.org/debian} testing main" >sources.list
	local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/lists"
		-o "Dir::Cache=$work" -o APT::Sandbox::User=root -o Acquire::Languages=none)
	"${apt[@]}" update
	"${apt[@]}" download "${@:2}"
	for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
	mkdir -p "${target%/*}"
	mv unpacked/usr "$target"
	rm -rf "$work"
)

build_cri_dockerd() {
	local source
	[[ ! -x $LAB_HOME/tools/cri-dockerd ]] || return 0
	# Its go.mod replaces modules, which rules out `go install`.
	source=$(cd / && go mod download -json "$CRI_DOCKERD" | sed -n 's/.*"Dir": "\(.*\)",/\1/p')
	CGO_ENABLED=0 go build -C "$source" -mod=readonly -buildvcs=false -ldflags='-s -w' -o "$LAB_HOME/tools/cri-dockerd" .
}

# What only one kind needs is built when that kind is first asked for.
build_kind() {
	case $KIND in
	cri-dockerd)
		from_testing "$LAB_HOME/tools/docker" docker.io docker-cli
		timed cri-dockerd build_cri_dockerd
		;;
	cri-o-model) build_tool cri-o-model ;;
	vm-*) build_vm ;;
	esac
}

# lay_over DIRECTORY NAME... copies directories of kinds/ into a node's files.
lay_over() {
	local name
	mkdir -p "$1"
	for name in "${@:2}"; do cp -r "$SCRIPTS/kinds/$name/." "$1"; done
}

# create_disks NODE makes a node that has every image and has never booted.
create_disks() {
	local state=$LAB_HOME/nodes/$1
	mkdir -p "$state"
	case $KIND in
	vm-*) create_vm_disks "$1" ;;
	containerd-1.6) ;;
	containerd-2) lay_over "$state/upper" containerd-2 ;;
	*) lay_over "$state/upper" containerd-2 "$KIND" ;;
	esac
	is_vm "$1" || clone_store "$state/containerd"
}

# start_runtime NODE starts what a kind has in front of containerd.
start_runtime() {
	case $KIND in
	cri-o-model) on "$1" systemctl enable --quiet --now cri-o-model ;;
	cri-dockerd)
		on "$1" ln -s /opt/tools/docker/bin/docker /usr/local/bin/
		on "$1" systemctl enable --quiet --now docker cri-docker
		image_archives | on "$1" xargs -n 1 -P 2 docker load --quiet --input >/dev/null
		placeholders | on "$1" xargs -n 1 docker tag registry.k8s.io/pause:3.10
		;;
	esac
}

# tag_image NODE IMAGE NAME
tag_image() {
	if [[ $KIND == cri-dockerd ]]; then
		on "$1" docker tag "$2" "$3"
	else
		on "$1" ctr -n k8s.io images tag --force "$2" "$3" >/dev/null
	fi
}
