package cluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReadSaved reads the output of "kubectl get nodes,pods -A -o json", or several
// such lists one after another. It holds one object in memory at a time.
func ReadSaved(r io.Reader) (*Inventory, error) {
	// PowerShell saves a command's output as UTF-16, or with a byte order mark.
	decoder := json.NewDecoder(transform.NewReader(bufio.NewReader(r), unicode.BOMOverride(transform.Nop)))
	inv := &Inventory{}
	for first := true; first || decoder.More(); first = false {
		if err := inv.readList(decoder); err != nil {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			return nil, fmt.Errorf("not a JSON list of nodes and pods: %w", err)
		}
	}
	if len(inv.Nodes) == 0 {
		return nil, errors.New("it lists no node")
	}
	inv.linkPodsToNodes()
	return inv, nil
}

func (inv *Inventory) readList(decoder *json.Decoder) error {
	if err := expect(decoder, '{'); err != nil {
		return err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			err = inv.readItems(decoder)
		} else {
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	return expect(decoder, '}')
}

func (inv *Inventory) readItems(decoder *json.Decoder) error {
	if err := expect(decoder, '['); err != nil {
		return err
	}
	for decoder.More() {
		// The fields read from a node and from a pod do not clash, so one struct decodes either.
		var item struct {
			Kind     string
			Metadata metav1.ObjectMeta
			Spec     corev1.PodSpec
			Status   struct {
				Phase      corev1.PodPhase
				Conditions []corev1.PodCondition
				HostIP     string
				Addresses  []corev1.NodeAddress
				NodeInfo   corev1.NodeSystemInfo
			}
		}
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		switch status := item.Status; item.Kind {
		case "Node":
			inv.addNode(&corev1.Node{ObjectMeta: item.Metadata, Status: corev1.NodeStatus{
				Addresses: status.Addresses, NodeInfo: status.NodeInfo,
			}})
		case "Pod":
			inv.addPod(&corev1.Pod{ObjectMeta: item.Metadata, Spec: item.Spec, Status: corev1.PodStatus{
				Phase: status.Phase, Conditions: status.Conditions, HostIP: status.HostIP,
			}})
		}
	}
	return expect(decoder, ']')
}

func expect(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if err == nil && token != want {
		err = fmt.Errorf("found %.40q where %q belongs", fmt.Sprint(token), want.String())
	}
	return err
}
