package cluster

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleAPIRemoved lint.Rule = "api-in-use-removed"

const deprecatedMetric = "apiserver_requested_deprecated_apis"

// removedAPIs warns of APIs that clients use and the target release no longer serves. It queries every API server,
// because each knows only the requests that it has served since it started.
func (c *Client) removedAPIs(ctx context.Context, inv *Inventory, target manifest.Version) []lint.Finding {
	servers := slices.DeleteFunc(inv.Of(manifest.APIServer), func(i Instance) bool { return i.URL == "" })
	answers, errs := make([]map[string]manifest.Version, len(servers)), make([]error, len(servers))
	var group sync.WaitGroup
	for i, instance := range servers {
		group.Go(func() { answers[i], errs[i] = c.deprecatedInUse(ctx, instance.URL) })
	}
	group.Wait()

	var findings []lint.Finding
	inUse := map[string]manifest.Version{}
	for i, instance := range servers {
		maps.Copy(inUse, answers[i])
		if errs[i] != nil {
			findings = append(findings, notChecked("the deprecated APIs in use at "+instance.URL, errs[i]))
		}
	}
	for _, api := range slices.Sorted(maps.Keys(inUse)) {
		if removal := inUse[api]; removal.MinorsAfter(target) <= 0 {
			findings = append(findings, lint.Finding{
				Rule: ruleAPIRemoved, Severity: lint.Warning, Component: manifest.APIServer,
				Message: fmt.Sprintf("something still requests %s, which is not served from %s", api, removal.Series()),
				Hint: "move its clients to a newer version of the API; " +
					"the audit log marks their requests with k8s.io/removed-release",
			})
		}
	}
	return findings
}

func (c *Client) deprecatedInUse(ctx context.Context, address string) (map[string]manifest.Version, error) {
	s, err := c.serverAt(address)
	if err != nil {
		return nil, err
	}
	metrics, err := c.read(ctx, s, "/metrics")
	if err != nil {
		return nil, err
	}
	return parseDeprecated(metrics)
}

// parseDeprecated maps each requested API that has a planned removal to that release.
func parseDeprecated(metrics []byte) (map[string]manifest.Version, error) {
	var wanted bytes.Buffer // a few lines out of tens of thousands
	for line := range bytes.Lines(metrics) {
		if bytes.HasPrefix(line, []byte(deprecatedMetric+"{")) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return nil, err
	}
	removals := map[string]manifest.Version{}
	for _, metric := range families[deprecatedMetric].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if removal, err := manifest.ParseVersion(labels["removed_release"] + ".0"); err == nil {
			removals[path.Join(labels["group"], labels["version"])+" "+labels["resource"]] = removal
		}
	}
	return removals, nil
}
