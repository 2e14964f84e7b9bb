# shellcheck shell=bash
# Two real registries, on a host of the lab's network that boots when first needed.

OPEN_REGISTRY=registry.lab:5000 PRIVATE_REGISTRY=registry.lab:5001
REGISTRY_USER=lab REGISTRY_PASSWORD=lab-password

configure_registry() {
	local root=$1 host
	for host in "$OPEN_REGISTRY" "$PRIVATE_REGISTRY"; do
		mkdir -p "$root/etc/containerd/certs.d/$host"
		# containerd 1.6 ignores a file that has no host table.
		printf 'server = "http://%s"\n[host."http://%s"]\n' "$host" "$host" >"$root/etc/containerd/certs.d/$host/hosts.toml"
	done
	# shellcheck disable=SC2016 # Perl's variables; the registry takes only bcrypt
	chroot "$root" perl -e 'print "$ARGV[0]:", crypt($ARGV[1], q($2b$04$) . "." x 22), "\n"' \
		"$REGISTRY_USER" "$REGISTRY_PASSWORD" >"$root/etc/docker/registry/htpasswd"
}

start_registry() {
	local host
	known_node cp1
	boot registry
	on registry systemctl start registry@open registry@private
	for host in "$OPEN_REGISTRY" "$PRIVATE_REGISTRY"; do
		poll 30 "$host" request "http://$host/v2/"
	done
}

request() { on registry curl -fsS --user "$REGISTRY_USER:$REGISTRY_PASSWORD" "$@"; }

# push ARCHIVE HOST/NAME:TAG
push() {
	local archive=$1 name=${2#*/} url config layer
	url=http://${2%%/*}/v2/${name%:*}
	start_registry
	config=$(push_blob "$url" "$archive" config.json application/vnd.oci.image.config.v1+json)
	layer=$(push_blob "$url" "$archive" layer.tar application/vnd.oci.image.layer.v1.tar)
	request -X PUT -H 'Content-Type: application/vnd.oci.image.manifest.v1+json' "$url/manifests/${name##*:}" \
		--data-binary "{\"schemaVersion\":2,\"mediaType\":\"application/vnd.oci.image.manifest.v1+json\",\"config\":$config,\"layers\":[$layer]}"
}

# push_blob URL ARCHIVE MEMBER MEDIA_TYPE prints the blob's descriptor.
push_blob() {
	local sum size location
	sum=sha256:$(tar -xOf "$2" "$3" | digest)
	size=$(tar -xOf "$2" "$3" | wc -c)
	location=$(request -X POST -w '%header{location}' "$1/blobs/uploads/")
	tar -xOf "$2" "$3" | request -T - -H 'Content-Type: application/octet-stream' "$location&digest=$sum"
	printf '{"mediaType":"%s","digest":"%s","size":%d}' "$4" "$sum" "$size"
}
