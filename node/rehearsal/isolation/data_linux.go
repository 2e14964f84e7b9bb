package isolation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
)

// restoreSnapshot gives a member of etcd, whose paths are the helper's, the snapshot as its data.
func restoreSnapshot(member etcd.LocalMember, uid, gid uint32) error {
	if err := errors.Join(etcd.Unpack(snapshotPath, member), os.Remove(snapshotPath)); err != nil {
		return fmt.Errorf("unpacking the snapshot: %w", err)
	}
	var errs []error
	for _, dir := range slices.DeleteFunc([]string{member.DataDir, member.WALDir}, func(s string) bool { return s == "" }) {
		errs = append(errs, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, int(uid), int(gid)))
		}))
	}
	return errors.Join(errs...)
}

// unreadable matches what the API server logs of a stored object that it cannot decrypt.
var unreadable = regexp.MustCompile(`unable to transform key|no matching (prefix|key) (was )?found`)

// readData starts the API server on the copy of the data, and has it list everything.
func (c *controlPlane) readData(ctx context.Context) error {
	started, err := c.start(manifest.APIServer)
	if err != nil {
		return err
	}
	server := started[0]
	err = c.await(ctx, server, "it does not answer", func(ctx context.Context) error {
		// No webhook can be reached, and one that must be asked would keep a new release from storing its roles.
		const admission = "/apis/admissionregistration.k8s.io/v1/"
		return errors.Join(c.request(ctx, http.MethodDelete, admission+"mutatingwebhookconfigurations", "", nil),
			c.request(ctx, http.MethodDelete, admission+"validatingwebhookconfigurations", "", nil))
	})
	if err != nil {
		return err
	}
	err = c.await(ctx, server, "it does not pass its probes", func(ctx context.Context) error {
		if slices.ContainsFunc(server.log.lines(), unreadable.MatchString) {
			return server.failure("it cannot read the stored data")
		}
		return server.probe(ctx, c.NodeIP)
	})
	if err == nil {
		err = c.awaitProbes(ctx, server)
	}
	var resources []string
	if err == nil {
		err = c.await(ctx, server, "it does not list its resources", func(ctx context.Context) (err error) {
			resources, err = c.storedResources(ctx)
			return err
		})
	}
	for i := 0; err == nil && i < len(resources); i++ {
		err = c.list(ctx, server, resources[i])
	}
	c.result.Listed = len(resources)
	return err
}

// list reads every page of a resource.
func (c *controlPlane) list(ctx context.Context, server *process, path string) error {
	for next, more := "", true; more; more = next != "" {
		err := c.await(ctx, server, "it cannot list "+path, func(ctx context.Context) error {
			var page struct{ Metadata metav1.ListMeta }
			err := c.request(ctx, http.MethodGet, path+"?limit=500&continue="+url.QueryEscape(next), "", &page)
			if apierrors.IsInternalError(err) {
				return server.failure(fmt.Sprintf("it cannot list %s: %v", path, err))
			} else if err == nil {
				next = page.Metadata.Continue
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// storedResources returns a path for each resource that the API server itself stores.
func (c *controlPlane) storedResources(ctx context.Context) (paths []string, err error) {
	type named struct{ Name string }
	var services struct {
		Items []struct {
			Spec struct {
				Group, Version string
				Service        *named
			}
		}
	}
	var definitions struct {
		Items []struct {
			Metadata named
			Spec     struct{ Conversion struct{ Strategy string } }
		}
	}
	if err := errors.Join(
		c.request(ctx, http.MethodGet, "/apis/apiregistration.k8s.io/v1/apiservices", "", &services),
		c.request(ctx, http.MethodGet, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "", &definitions),
	); err != nil {
		return nil, err
	}
	c.result.Unlisted = nil
	seen := map[string]bool{"componentstatuses.": true} // which are not stored
	for _, definition := range definitions.Items {
		if definition.Spec.Conversion.Strategy == "Webhook" {
			seen[definition.Metadata.Name] = true
			c.result.Unlisted = append(c.result.Unlisted, definition.Metadata.Name)
		}
	}
	for _, service := range services.Items {
		prefix := strings.Replace("/apis/"+service.Spec.Group+"/"+service.Spec.Version, "/apis//", "/api/", 1)
		if service.Spec.Service != nil {
			continue // an aggregated API stores its own objects
		}
		var list metav1.APIResourceList
		// The data may still register a version that the new release has dropped.
		if err := c.request(ctx, http.MethodGet, prefix, "", &list); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for _, resource := range list.APIResources {
			if name := resource.Name + "." + service.Spec.Group; !seen[name] && slices.Contains(resource.Verbs, "list") {
				seen[name], paths = true, append(paths, prefix+"/"+resource.Name)
			}
		}
	}
	return paths, nil
}
