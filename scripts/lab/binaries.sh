# shellcheck shell=bash
# Kubernetes under $LAB_HOME/kube/VERSION/bin, and etcd under $LAB_HOME/etcd/VERSION.

KUBE_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubeadm kubectl)

# etcd is built against kubestep's own versions of these modules, which take most of the time to compile.
SHARED_MODULES='google.golang.org/.*|golang.org/x/(net|sys|text|crypto|time)|go.uber.org/.*|github.com/prometheus/.*|github.com/golang/protobuf|github.com/go-logr/.*|github.com/spf13/.*|github.com/grpc-ecosystem/grpc-gateway/v2|github.com/cespare/xxhash/v2'

binaries() {
	case ${1:-all} in
	kube) kube_binaries ;;
	etcd) etcd_binaries ;;
	all)
		spawn kube_binaries
		spawn etcd_binaries
		join
		;;
	*) usage ;;
	esac
}

kube_binaries() {
	local version
	for version in $KUBE_VERSIONS; do
		[[ ! -x $LAB_HOME/kube/$version/bin/kubectl ]] || continue
		if [[ -z ${LAB_KUBE_URL:-} ]] && command -v micromamba >/dev/null; then
			timed "Kubernetes $version from conda-forge" install_from_conda "$version"
		else
			timed "Kubernetes $version" download_release "$version"
		fi
	done
}

# Both sources fill another directory first, so that an interrupted fetch is never taken for a whole one.
publish_kube() {
	rm -rf "$LAB_HOME/kube/$1"
	mv "$LAB_HOME/kube/$1.part" "$LAB_HOME/kube/$1"
}

install_from_conda() {
	local part=$LAB_HOME/kube/$1.part
	rm -rf "$part"
	micromamba create -q -y -p "$part" --override-channels -c conda-forge "kubernetes-server=$1" "kubernetes-client=$1" >/dev/null
	publish_kube "$1"
}

download_release() {
	local bin=$LAB_HOME/kube/$1.part/bin program url want
	mkdir -p "$bin"
	for program in "${KUBE_PROGRAMS[@]}"; do
		url=${LAB_KUBE_URL:-https://dl.k8s.io/release}/v$1/bin/linux/amd64/$program
		want=$(curl -fsSL --retry 3 "$url.sha256") || die "cannot fetch $url.sha256"
		curl -fsSL --retry 3 -o "$bin/$program" "$url" || die "cannot fetch $url"
		[[ $(digest <"$bin/$program") == "${want%% *}" ]] || die "$url does not match its checksum"
		chmod +x "$bin/$program"
	done
	publish_kube "$1"
}

etcd_binaries() {
	local version
	for version in $ETCD_VERSIONS; do
		[[ -x $LAB_HOME/etcd/$version/etcd ]] || timed "etcd $version" build_etcd "$version"
	done
}

build_etcd() (
	mkdir -p "$LAB_HOME/etcd/$1"
	cd "$LAB_HOME/etcd/$1" || exit
	{
		echo 'module lab'
		grep '^go ' "$REPO/go.mod"
		echo "require go.etcd.io/etcd/server/v3 v$1"
		grep -E "^\s+($SHARED_MODULES) " "$REPO/go.mod" | sed 's/^\s*/require /'
	} >go.mod
	CGO_ENABLED=0 GOWORK=off go build -mod=mod -ldflags='-s -w' -o etcd.part go.etcd.io/etcd/server/v3 2>build.log ||
		die "cannot build etcd $1: $(grep -v '^go: downloading' build.log)"
	mv etcd.part etcd
)
