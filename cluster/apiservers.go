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

// queryAPIServers replaces the version and readiness from each mirror pod with those that the server itself reports.
func (c *Client) queryAPIServers(ctx context.Context, inv *Inventory) {
	if len(inv.Of(manifest.APIServer)) == 0 {
		// A managed control plane has no mirror pods, so only its endpoint is known.
		inv.Instances = append(inv.Instances, Instance{
			Member: skew.Member{Component: manifest.APIServer}, Source: NotSeen, URL: c.config.Host,
		})
		inv.sortInstances()
	}
	var group sync.WaitGroup
	for i := range inv.Instances {
		if instance := &inv.Instances[i]; instance.Component == manifest.APIServer {
			group.Go(func() {
				if err := c.queryAPIServer(ctx, instance); err != nil {
					instance.Problem = err.Error()
				}
			})
		}
	}
	group.Wait()
}

// queryAPIServer keeps the mirror pod's readiness if the server cannot be reached, which is common from outside the
// control plane's network.
func (c *Client) queryAPIServer(ctx context.Context, instance *Instance) error {
	if instance.URL == "" {
		return errors.New("its address is not known")
	}
	s, err := c.serverAt(instance.URL)
	if err != nil {
		return err
	}
	body, err := c.read(ctx, s, "/version")
	if err != nil {
		return err
	}
	var info struct{ GitVersion, EmulationMajor, EmulationMinor string }
	if err := json.Unmarshal(body, &info); err != nil {
		return fmt.Errorf("/version: %w", err)
	}
	version, err := manifest.ParseVersion(info.GitVersion)
	if err != nil {
		return fmt.Errorf("/version: %w", err)
	}
	if version.Compare(instance.Version) != 0 { // otherwise keep the tag's spelling of a vendor's suffix
		instance.Version = version
	}
	instance.Source = FromServer
	// Before 1.33 a server does not report its emulated version, so the one from the pod's flag stays.
	if emulated, err := manifest.ParseVersion(info.EmulationMajor + "." + info.EmulationMinor + ".0"); err == nil {
		instance.Emulated = emulated
		if emulated.MinorsAfter(version) == 0 {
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

// read returns the body of one server's response, even if the status is an error.
func (c *Client) read(ctx context.Context, s *server, path string) (body []byte, err error) {
	err = c.callServer(ctx, s, func(ctx context.Context, s *server) (err error) {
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
