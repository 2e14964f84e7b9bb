package kubelet

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type dockerLogin struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Auth     string `json:"auth"`
}

// dockerKeyring reads the first file that parses; the kubelet does not merge
// them. Home and working directory are the kubelet's, not the caller's: under
// systemd it usually has no HOME, and so never sees /root/.docker.
// It mirrors pkg/credentialprovider/config.go of Kubernetes v1.34.0.
func (c Config) dockerKeyring() (keyring, error) {
	dir := c.launch.dir
	home := resolve(dir, c.launch.getenv("HOME"))
	if home == "" {
		home = dir
	}
	var problems []error
	for _, path := range slices.Compact([]string{
		filepath.Join(c.RootDir, "config.json"),
		filepath.Join(dir, "config.json"),
		filepath.Join(home, ".docker/config.json"),
		"/.docker/config.json",
		filepath.Join(c.RootDir, ".dockercfg"),
		filepath.Join(dir, ".dockercfg"),
		filepath.Join(home, ".dockercfg"),
		"/.dockercfg",
	}) {
		text, err := os.ReadFile(c.launch.root.path(path))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var k keyring
		if err == nil {
			k, err = parseDockerConfig(path, text)
		}
		if err == nil {
			return k, errors.Join(problems...)
		}
		problems = append(problems, fmt.Errorf("registry credentials in %s: %w", path, err))
	}
	return nil, errors.Join(problems...)
}

// parseDockerConfig never passes on a decoder's error, which may quote the file.
func parseDockerConfig(path string, text []byte) (keyring, error) {
	var file struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	var err error
	if filepath.Base(path) == ".dockercfg" {
		err = json.Unmarshal(text, &file.Auths)
	} else {
		err = json.Unmarshal(text, &file)
	}
	if err != nil {
		return nil, errors.New("not valid JSON in Docker's format")
	}
	k := keyring{}
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		login := file.Auths[key]
		if login.Auth != "" {
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(login.Auth, "=\r\n"))
			username, password, ok := strings.Cut(string(decoded), ":")
			if err != nil || !ok {
				return nil, errors.New(`an "auth" field is not the base64 of user:password`)
			}
			login.Username, login.Password = username, password
		}
		k.add(key, Credential{Username: login.Username, Password: login.Password, Source: path})
	}
	return k, nil
}
