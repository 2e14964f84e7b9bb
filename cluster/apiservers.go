package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// askAPIServers replaces what the mirror pods say with what the servers do.
func (c *Client) askAPIServers(ctx context.Context, inv *Inventory) {
	if len(inv.Of(manifest.APIServer)) == 0 {
		// A hosted control plane shows nothing but its endpoint.
		inv.Instances = append(inv.Instances, Instance{
			Member: skew.Member{Component: manifest.APIServer}, Source: NotSeen, URL: c.config.Host,
		})
		inv.sortInstances()
	}
	var asking sync.WaitGroup
	for i := range inv.Instances {
		if instance := &inv.Instances[i]; instance.Component == manifest.APIServer {
			asking.Go(func() {
				if err := c.ask(ctx, instance); err != nil {
					instance.Problem = err.Error()
				}
			})
		}
	}
	asking.Wait()
}

// ask leaves Ready as the mirror pod has it when the server cannot be reached,
// as it often cannot from outside the control plane's network.
func (c *Client) ask(ctx context.Context, instance *Instance) error {
	if instance.URL == "" {
		return errors.New("its address is not known")
	}
	s, err := c.learn(instance.URL)
	if err != nil {
		return err
	}
	body, err := c.read(ctx, s, "/version")
	if err != nil {
		return err
	}
	var answer struct{ GitVersion, EmulationMajor, EmulationMinor string }
	if err := json.Unmarshal(body, &answer); err != nil {
		return fmt.Errorf("/version: %w", err)
	}
	version, err := manifest.ParseVersion(answer.GitVersion)
	if err != nil {
		return fmt.Errorf("/version: %w", err)
	}
	if version.Compare(instance.Version) != 0 { // otherwise keep the tag's spelling of a vendor's suffix
		instance.Version = version
	}
	instance.Source = FromServer
	// Before 1.33 a server does not say what it emulates, and the pod's flag has to do.
	if emulated, err := manifest.ParseVersion(answer.EmulationMajor + "." + answer.EmulationMinor + ".0"); err == nil {
		if instance.Emulated = emulated; emulated.MinorsAfter(version) == 0 {
			instance.Emulated = manifest.Version{}
		}
	}

	body, err = c.read(ctx, s, "/readyz")
	instance.Ready = err == nil
	if failing := failingChecks(string(body)); len(failing) > 0 {
		return fmt.Errorf("/readyz fails: %s", strings.Join(failing, ", "))
	}
	return err
}

// read returns the body of one server's answer, even when that is an error.
func (c *Client) read(ctx context.Context, s *server, path string) (body []byte, err error) {
	err = c.on(ctx, s, func(ctx context.Context, s *server) (err error) {
		body, err = s.request(http.MethodGet, path).SetHeader("Accept", "*/*").DoRaw(ctx)
		return err
	})
	return body, err
}

func failingChecks(readyz string) []string {
	var names []string
	for line := range strings.Lines(readyz) {
		if rest, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			names = append(names, name)
		}
	}
	return names
}
