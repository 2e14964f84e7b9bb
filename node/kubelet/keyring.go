package kubelet

import (
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
)

// keyring holds logins by pattern: a host with optional globs, port and path.
// It mirrors BasicDockerKeyring in pkg/credentialprovider/keyring.go of Kubernetes v1.34.0.
type keyring map[string][]Credential

// add stores a login. The key may have a scheme, and the registry API's own /v1/ or /v2/.
func (k keyring) add(key string, credential Credential) {
	location, err := parseLocation(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"))
	if err != nil {
		return
	}
	prefix := location.Path
	if strings.HasPrefix(prefix, "/v1/") || strings.HasPrefix(prefix, "/v2/") {
		prefix = prefix[len("/v1"):]
	}
	if prefix == "/" {
		prefix = ""
	}
	k[location.Host+prefix] = append(k[location.Host+prefix], credential)
}

// lookup goes through the patterns in reverse order, which puts long paths
// before short ones and plain hosts before globs.
func (k keyring) lookup(repository string) []Credential {
	var found []Credential
	for _, pattern := range slices.Backward(slices.Sorted(maps.Keys(k))) {
		if matches(pattern, repository) {
			found = append(found, k[pattern]...)
		}
	}
	if len(found) == 0 && strings.HasPrefix(repository, "docker.io/") {
		return slices.Clone(k["index.docker.io"])
	}
	return found
}

// matches applies the kubelet's rule: the same port, a path that is a prefix,
// and a glob for each label of the host name.
func matches(pattern, repository string) bool {
	want, err := parseLocation(pattern)
	if err != nil {
		return false
	}
	got, err := parseLocation(repository)
	if err != nil {
		return false
	}
	matchesLabel := func(glob, label string) bool {
		ok, _ := path.Match(glob, label)
		return ok
	}
	return want.Port() == got.Port() && strings.HasPrefix(got.Path, want.Path) &&
		slices.EqualFunc(strings.Split(want.Hostname(), "."), strings.Split(got.Hostname(), "."), matchesLabel)
}

func parseLocation(schemeless string) (*url.URL, error) { return url.Parse("https://" + schemeless) }
