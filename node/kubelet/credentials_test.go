package kubelet

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const secret = "s3:cret"

// logins files a user, who is named after the key, under each key.
func logins(keys ...string) string {
	var entries []string
	for _, key := range keys {
		entries = append(entries, fmt.Sprintf(`%q: {"username": %[1]q, "password": %q}`, key, secret))
	}
	return "{" + strings.Join(entries, ",") + "}"
}

func dockerConfig(keys ...string) string { return `{"auths": ` + logins(keys...) + "}" }

func expectUsers(t *testing.T, root filesystem, image string, want []string, wantError string) {
	t.Helper()
	config, err := discover(root)
	check(t, err)
	credentials, err := config.Credentials(t.Context(), image)
	var got []string
	for _, c := range credentials {
		got = append(got, c.Username)
		if c.Password != secret {
			t.Errorf("%s has the password %q", c.Username, c.Password)
		}
	}
	if !slices.Equal(got, want) || (err == nil) != (wantError == "") || !strings.Contains(fmt.Sprint(err), wantError) {
		t.Errorf("%s: got %q, %v; want %q, %q", image, got, err, want, wantError)
	}
	encoded, _ := json.Marshal(credentials)
	if shown := fmt.Sprintf("%v %+[1]v %#[1]v %s %v", credentials, encoded, err); strings.Contains(shown, secret) {
		t.Errorf("the secret shows in %s", shown)
	}
}

func TestCredentialsMatchAsTheKubeletsDo(t *testing.T) {
	root := newNode(t, files{"/var/lib/kubelet/config.json": dockerConfig(
		"r.example", "r.example/team", "*.example", "http://p.example:5000/v2/", "https://index.docker.io/v1/")})
	for image, want := range map[string][]string{
		"r.example/etcd:3.6.5-0":  {"r.example", "*.example"},
		"r.example/team/etcd":     {"r.example/team", "r.example", "*.example"},
		"p.example:5000/etcd":     {"http://p.example:5000/v2/"},
		"r.example:5000/etcd":     nil,
		"deep.r.example/etcd":     nil,
		"r.example.invalid/etcd":  nil,
		"busybox":                 {"https://index.docker.io/v1/"},
		"registry.k8s.io/etcd:v1": nil,
	} {
		expectUsers(t, root, image, want, "")
	}
	expectUsers(t, root, "Not An Image", nil, `image "Not An Image"`)
}

func TestDockerConfigFiles(t *testing.T) {
	const first, home = "/var/lib/kubelet/config.json", "/root/.docker/config.json"
	auth := func(text string) string {
		return fmt.Sprintf(`{"auths": {"r.example": {"auth": %q}}}`, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	for name, test := range map[string]struct {
		node      files
		want      []string
		wantError string
	}{
		"an auth field":         {files{first: auth("me:" + secret)}, []string{"me"}, ""},
		"the old format":        {files{"/.dockercfg": logins("r.example")}, []string{"r.example"}, ""},
		"files are not merged":  {files{first: dockerConfig("other.invalid"), "/.docker/config.json": dockerConfig("r.example")}, nil, ""},
		"no HOME":               {files{home: dockerConfig("r.example")}, nil, ""},
		"the kubelet's HOME":    {files{home: dockerConfig("r.example"), "/proc/7/environ": "HOME=/root\x00"}, []string{"r.example"}, ""},
		"past a broken file":    {files{first: secret, "/config.json": dockerConfig("r.example")}, []string{"r.example"}, first},
		"an auth with no colon": {files{first: auth("token")}, nil, "user:password"},
	} {
		t.Run(name, func(t *testing.T) {
			expectUsers(t, newNode(t, running(7), test.node), "r.example/etcd", test.want, test.wantError)
		})
	}
}

const providerAPI = "credentialprovider.kubelet.k8s.io/v1"

func nodeWithProvider(t *testing.T, settings, script string) filesystem {
	return newNode(t, running(7, "--image-credential-provider-config=/providers", "--image-credential-provider-bin-dir=/bin"), files{
		"/proc/7/environ":              "REGION=north\x00",
		"/var/lib/kubelet/config.json": dockerConfig("r.example"),
		"/providers/README":            "not a configuration",
		"/providers/p.yaml":            fmt.Sprintf("kind: CredentialProviderConfig\nproviders: [{apiVersion: %s, %s}]", providerAPI, settings),
		"/bin/p":                       "#!/bin/sh\n" + script,
	})
}

func TestCredentialProviders(t *testing.T) {
	const usual = `name: p, matchImages: ["*.example"]`
	answers := func(apiVersion, cacheKey string) string {
		return fmt.Sprintf(`echo '{"kind": "CredentialProviderResponse", "apiVersion": %q, "cacheKeyType": %q, "auth": %s}'`,
			apiVersion, cacheKey, logins("*.example", "other.invalid"))
	}
	good, fileOnly := answers(providerAPI, "Image"), []string{"r.example"}
	for name, test := range map[string]struct {
		settings, script string
		want             []string
		wantError        string
	}{
		"gets its request, arguments and environment": {
			usual + ", args: [get], env: [{name: KEY, value: k}]",
			`grep -q '"image":"r.example/etcd"' && test "$1 $KEY $REGION" = "get k north" && ` + good,
			[]string{"r.example", "*.example"}, "",
		},
		"for other images":       {`name: p, matchImages: [other.invalid]`, "exit 1", fileOnly, ""},
		"for service accounts":   {usual + ", tokenAttributes: {requireServiceAccount: true}", good, fileOnly, ""},
		"fails":                  {usual, "echo " + secret + "; echo " + secret + " >&2; exit 3", fileOnly, "exit status 3"},
		"prints nonsense":        {usual, "echo " + secret, fileOnly, "not a CredentialProviderResponse"},
		"in another version":     {usual, answers(providerAPI+"beta1", "Image"), fileOnly, "apiVersion"},
		"with no cache key":      {usual, answers(providerAPI, ""), fileOnly, "cacheKeyType"},
		"is missing":             {`name: q, matchImages: [r.example]`, good, fileOnly, "/bin/q failed"},
		"is named by a path":     {`name: ../bin/p, matchImages: [r.example]`, good, fileOnly, "plain file name"},
		"is configured in error": {usual + `, env: "` + secret + `"`, good, fileOnly, "not a valid CredentialProviderConfig"},
	} {
		t.Run(name, func(t *testing.T) {
			expectUsers(t, nodeWithProvider(t, test.settings, test.script), "r.example/etcd:v1", test.want, test.wantError)
		})
	}
}

func TestAHungProviderEndsWithTheContext(t *testing.T) {
	config, err := discover(nodeWithProvider(t, "name: p, matchImages: [r.example]", "sleep 600 & wait"))
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := config.Credentials(ctx, "r.example/etcd"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
