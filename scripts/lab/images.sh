# shellcheck shell=bash
# Container images under the names that kubeadm expects, and a containerd store that holds them all.

archive_of() { echo "$LAB_HOME/images/${1/:/_}.tar"; }

image_archives() { (cd "$LAB_HOME/images" && printf '/opt/images/%s\n' *.tar); }

# The settings of the official images.
ENVIRONMENT='"Env":["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin","SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt"]'
KUBE_SETTINGS='"User":"0","WorkingDir":"/","Entrypoint":["/go-runner"]'
ETCD_SETTINGS='"User":"0","WorkingDir":"/var/lib/etcd/","Cmd":["/usr/local/bin/etcd"]'
PAUSE_SETTINGS='"User":"65535:65535","WorkingDir":"/","Entrypoint":["/pause"]'

# pack NAME:TAG SETTINGS FILL... runs FILL in an empty directory, which becomes the image's only layer.
pack() (
	local work layer
	work=$(mktemp -d -p "$LAB_HOME/images")
	install -d -m 1777 "$work/fs/tmp"
	cd "$work/fs" || exit
	mkdir -p usr/local/bin
	"${@:3}"
	layer=$(tar -c --xattrs --xattrs-include=security.capability . | tee ../layer.tar | digest)
	cd .. || exit
	printf '{"architecture":"amd64","os":"linux","config":{%s},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
		"$ENVIRONMENT,$2" "$layer" >config.json
	printf '[{"Config":"config.json","RepoTags":["registry.k8s.io/%s"],"Layers":["layer.tar"]}]' "$1" >manifest.json
	tar -cf "$(archive_of "$1")" manifest.json config.json layer.tar
	rm -rf "$work"
)

from_root() {
	local path
	for path; do install -D "$LAB_HOME/root$path" ".$path"; done
}

# Like the official images, these have a few files from Debian and no shell.
fill_program() {
	from_root /etc/{passwd,group,nsswitch.conf}
	install -D /dev/null etc/ssl/certs/ca-certificates.crt
	cp "$1" usr/local/bin/
	# Position-independent builds need the loader, although they use no library.
	chroot "$LAB_HOME/root" cat /lib64/ld-linux-x86-64.so.2 | install -D /dev/stdin lib64/ld-linux-x86-64.so.2
}

fill_kube() {
	fill_program "$1"
	cp "$LAB_HOME/tools/go-runner" .
	[[ ${1##*/} != kube-apiserver ]] || setcap cap_net_bind_service=+ep usr/local/bin/kube-apiserver
}

fill_etcd() {
	fill_program "$1"
	mkdir -p var/etcd var/lib/etcd
}

fill_proxy() {
	local name library
	fill_kube "$1"
	from_root /usr/sbin/{xtables-nft-multi,conntrack}
	for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "usr/sbin/$name"; done
	chroot "$LAB_HOME/root" sh -c 'ldd /usr/sbin/xtables-nft-multi /usr/sbin/conntrack /usr/lib/x86_64-linux-gnu/xtables/*' |
		awk '$2 == "=>" {print $3}' | sort -u | while read -r library; do from_root "$library"; done
	mkdir -p usr/lib/x86_64-linux-gnu
	cp -a "$LAB_HOME/root/usr/lib/x86_64-linux-gnu/xtables" usr/lib/x86_64-linux-gnu/
}

# fill_script SCRIPT installs it under the name of every program that a manifest may run.
fill_script() {
	local name
	cp "$LAB_HOME/root/bin/busybox" usr/local/bin/sh
	for name in pause etcd kube-apiserver kube-controller-manager kube-scheduler; do
		printf '#!/usr/local/bin/sh\n%s\n' "$1" >"usr/local/bin/$name"
		chmod +x "usr/local/bin/$name"
	done
}

pack_kube() {
	local version
	for version in $KUBE_VERSIONS; do
		pack "$1:v$version" "$KUBE_SETTINGS" "$2" "$LAB_HOME/kube/$version/bin/$1"
	done
}

# shellcheck disable=SC2016 # the scripts are expanded in the containers
build_images() {
	local name version idle='trap exit TERM INT; sleep 2147483647 & wait'
	rm -rf "$LAB_HOME/images"
	mkdir "$LAB_HOME/images"
	for name in go-runner pause; do build_tool "$name"; done
	for name in kube-apiserver kube-controller-manager kube-scheduler; do spawn pack_kube "$name" fill_kube; done
	spawn pack_kube kube-proxy fill_proxy
	for version in $ETCD_VERSIONS; do
		pack "etcd:$version-0" "$ETCD_SETTINGS" fill_etcd "$LAB_HOME/etcd/$version/etcd"
	done
	pack pause:3.10 "$PAUSE_SETTINGS" cp "$LAB_HOME/tools/pause" .
	pack crash:lab '"Entrypoint":["pause"]' fill_script 'echo "Error: this ${0##*/} image crashes at start" >&2; exit 1'
	pack hang:lab '"Entrypoint":["pause"]' fill_script 'echo "this ${0##*/} image starts and never serves" >&2; '"$idle"
	join
}

store_stamp() {
	find "$SCRIPTS"/{root.sh,registry.sh,images.sh,rootfs,tools/go-runner,tools/pause} "$REPO/internal/labtest/versions.env" -type f -print0 |
		LC_ALL=C sort -z | xargs -0 cat | digest
}

# kubeadm's preflight wants these on the node. CoreDNS never runs in the lab.
placeholders() {
	local version
	for version in $KUBE_VERSIONS; do kubeadm_images "$version"; done |
		grep -E '/(pause|coredns):' | grep -vx registry.k8s.io/pause:3.10 | sort -u
}

kubeadm_images() { "$LAB_HOME/kube/$1/bin/kubeadm" config images list --kubernetes-version "v$1"; }

build_store() {
	boot cp1
	image_archives | on cp1 xargs -n 1 -P 3 ctr -n k8s.io images import >/dev/null
	placeholders | on cp1 xargs ctr -n k8s.io images tag registry.k8s.io/pause:3.10 >/dev/null
	on cp1 systemctl stop containerd
	power_off cp1
	mv "$LAB_HOME/nodes/cp1/containerd" "$LAB_HOME/store"
	down
	store_stamp >"$LAB_HOME/store/.stamp"
}

# containerd never changes a blob or an unpacked layer, so nodes share them by hard links. Its databases are copied.
clone_store() {
	local database
	cp -al "$LAB_HOME/store" "$1"
	for database in io.containerd.metadata.v1.bolt/meta.db io.containerd.snapshotter.v1.overlayfs/metadata.db; do
		cp --remove-destination "$LAB_HOME/store/$database" "$1/$database"
	done
}

# provide_image REF SOURCE pushes to one of the lab's registries if REF names it, and otherwise tags on every node.
provide_image() {
	local ref=$1 source=$2 node
	[[ $source == *:* ]] || source+=:lab
	[[ -e $(archive_of "$source") ]] || die "the lab has no image $2; see $LAB_HOME/images"
	[[ $ref == */*:* ]] || die "$ref is not of the form HOST/NAME:TAG"
	known_node cp1
	case ${ref%%/*} in
	"$OPEN_REGISTRY" | "$PRIVATE_REGISTRY") push "$(archive_of "$source")" "$ref" ;;
	*) for node in $(kubelets); do tag_image "$node" "registry.k8s.io/$source" "$ref"; done ;;
	esac
}
