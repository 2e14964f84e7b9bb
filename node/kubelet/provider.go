package kubelet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	"sigs.k8s.io/yaml"

	"kubestep/node/internal/calllog"
)

// providerTimeout is the kubelet's own limit.
const providerTimeout = time.Minute

// systemdPath is what a service gets when its unit sets no PATH.
const systemdPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// providerKeyring asks each credential provider that serves the repository. It mirrors plugin.go and config.go
// in pkg/credentialprovider/plugin of Kubernetes v1.34.0, without the cache and service account tokens.
func (c Config) providerKeyring(ctx context.Context, repository string) (keyring, error) {
	if c.CredentialProviderConfig == "" {
		return nil, nil
	}
	providers, err := readProviders(c.launch.root.path(c.CredentialProviderConfig))
	if err != nil {
		return nil, fmt.Errorf("reading the kubelet's credential providers: %w", err)
	}
	k := keyring{}
	var problems []error
	for _, provider := range providers {
		if !serves(provider, repository) {
			continue
		}
		source := "credential provider " + provider.Name
		start := time.Now()
		logins, err := c.runProvider(ctx, provider, repository)
		calllog.Done(ctx, "credential provider", start, err, "name", provider.Name)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", source, err))
		}
		for _, key := range slices.Sorted(maps.Keys(logins)) {
			k.add(key, Credential{Username: logins[key].Username, Password: logins[key].Password, Source: source})
		}
	}
	return k, errors.Join(problems...)
}

func serves(provider configv1.CredentialProvider, repository string) bool {
	// A static pod has no service account.
	token := provider.TokenAttributes
	if token != nil && token.RequireServiceAccount != nil && *token.RequireServiceAccount {
		return false
	}
	return slices.ContainsFunc(provider.MatchImages, func(pattern string) bool { return matches(pattern, repository) })
}

// readProviders reads a file or a directory of files. The older API versions
// are subsets of v1, so one type serves for all.
func readProviders(path string) ([]configv1.CredentialProvider, error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if !entry.IsDir() && slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(entry.Name())) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	var providers []configv1.CredentialProvider
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var config configv1.CredentialProviderConfig
		// The decoder's error may quote a secret from an env entry.
		if yaml.Unmarshal(text, &config) != nil || config.Kind != "CredentialProviderConfig" {
			return nil, fmt.Errorf("%s is not a valid CredentialProviderConfig", file)
		}
		providers = append(providers, config.Providers...)
	}
	return providers, nil
}

// runProvider keeps the provider's output out of its errors, since a failing provider may print its secrets.
func (c Config) runProvider(
	ctx context.Context, provider configv1.CredentialProvider, repository string,
) (map[string]providerv1.AuthConfig, error) {
	if c.CredentialProviderBinDir == "" {
		return nil, errors.New("the kubelet has no --image-credential-provider-bin-dir")
	}
	if !filepath.IsLocal(provider.Name) || strings.Contains(provider.Name, "/") {
		return nil, errors.New("the name is not a plain file name")
	}
	request := providerv1.CredentialProviderRequest{Image: repository}
	request.Kind, request.APIVersion = "CredentialProviderRequest", provider.APIVersion
	input, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	program := filepath.Join(c.CredentialProviderBinDir, provider.Name)
	cmd := exec.CommandContext(ctx, c.launch.root.path(program), provider.Args...)
	cmd.Dir = c.launch.root.path(c.launch.dir)
	cmd.Env = append([]string{systemdPath}, c.launch.env...)
	for _, variable := range provider.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	// Providers are often scripts, whose children would outlive the time limit.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("%s did not answer: %w", program, ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		// The error is not wrapped, because an ExitError holds the provider's stderr.
		return nil, fmt.Errorf("%s failed (%s); run it by hand to see why", program, err.Error())
	}
	return parseResponse(output, provider.APIVersion)
}

func parseResponse(output []byte, apiVersion string) (map[string]providerv1.AuthConfig, error) {
	var response providerv1.CredentialProviderResponse
	cacheKeys := []providerv1.PluginCacheKeyType{
		providerv1.ImagePluginCacheKeyType, providerv1.RegistryPluginCacheKeyType, providerv1.GlobalPluginCacheKeyType,
	}
	switch {
	case json.Unmarshal(output, &response) != nil || response.Kind != "CredentialProviderResponse":
		return nil, errors.New("its answer is not a CredentialProviderResponse")
	case response.APIVersion != apiVersion:
		return nil, fmt.Errorf("its answer's apiVersion is not %s, so the kubelet ignores it", apiVersion)
	case !slices.Contains(cacheKeys, response.CacheKeyType):
		return nil, errors.New("its answer has no valid cacheKeyType, so the kubelet ignores it")
	}
	return response.Auth, nil
}
