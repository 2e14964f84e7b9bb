package kubelet

import (
	"context"
	"errors"
	"fmt"

	"github.com/distribution/reference"
)

// Credential is one login for a registry.
type Credential struct {
	Username string `json:"-"`
	Password string `json:"-"`
	// Source names the file or provider that it came from.
	Source string
}

// String keeps the secret out of logs and errors. Some registries take the token as the user name.
func (c Credential) String() string { return "credentials from " + c.Source }

// GoString does the same for %#v.
func (c Credential) GoString() string { return c.String() }

// Credentials lists the logins that the kubelet would try for a static pod's
// image, in its order: those of its Docker configuration file, then those of
// its credential providers. With none, the kubelet pulls anonymously.
//
// The kubelet carries on past a broken file or provider, so the list is usable
// even with an error; show the error if the pull then fails.
//
// The kubelet's own code for this is in k8s.io/kubernetes, which is not meant to be imported.
func (c Config) Credentials(ctx context.Context, image string) ([]Credential, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, fmt.Errorf("image %q: %w", image, err)
	}
	repository := named.Name()
	files, fileErr := c.dockerKeyring()
	providers, providerErr := c.providerKeyring(ctx, repository)
	return append(files.lookup(repository), providers.lookup(repository)...), errors.Join(fileErr, providerErr)
}
