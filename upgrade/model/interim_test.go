package model

import (
	"testing"

	"kubestep/watch"
)

func TestAnInterimManifestIsTheSameButForOneLabel(t *testing.T) {
	for _, metadata := range []string{
		"metadata: {name: p}", "metadata: {name: p, labels: {}}", "metadata: {name: p, labels: {a: b}}",
		"metadata:\n  name: p", "metadata:\n  labels: {}\n  name: p",
		"metadata:\r\n  name: p\r\n  labels:\r\n    # note\r\n    a: b",
	} {
		file := Parse("p", []byte("apiVersion: v1\nkind: Pod\n"+metadata+"\nspec: {containers: [{name: c}]}"))
		_, usable := InterimBase(file)
		interim, ok := WithInterimLabel(file, watch.InterimLabels()[0])
		plain, label := WithoutInterimLabel(interim)
		if !usable || !ok || interim.Pod.Labels[label] == "" || string(plain.Data) != string(file.Data) {
			t.Errorf("%q: got %q, and back from that %q", metadata, interim.Data, plain.Data)
		}
	}
}
