package planner

import (
	"strings"
	"testing"

	"kubestep/manifest/merge"
)

func TestAConflictShowsNoEnvironmentVariable(t *testing.T) {
	const secret = "opensesame"
	container, err := merge.Parse([]byte(`{"name": "kube-proxy", "env": [{"name": "A", "value": "` + secret + `"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	text := describeConflicts([]merge.Change{
		{Path: merge.Path{"spec", "containers", "kube-proxy", "env", "A", "value"}, From: merge.String(secret)},
		{Path: merge.Path{"spec", "containers", "kube-proxy"}, From: container},
		{Path: merge.Path{"spec", "priorityClassName"}, From: merge.String("ours"), To: merge.String("theirs")},
	})
	if strings.Contains(text, secret) || !strings.Contains(text, `is "ours", and with kubeadm it would be "theirs"`) {
		t.Errorf("want the variables hidden and the other field shown, got:%s", text)
	}
}
