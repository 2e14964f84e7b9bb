package source

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// CheckExpansion refuses a document whose aliases would expand it beyond limit bytes. The YAML decoders limit the
// number of aliased nodes but not their size. All other errors are left to the decoder.
func CheckExpansion(data []byte, limit int) error {
	if !strings.Contains(Text(data), "&") {
		return nil
	}
	d, _ := Parse(data)
	if d.Root == nil {
		return nil
	}
	sizes := map[*yaml.Node]int{}
	var size func(n *yaml.Node) int
	size = func(n *yaml.Node) int {
		n = Resolve(n)
		if known, ok := sizes[n]; ok {
			return known
		}
		sizes[n] = limit + 1 // an anchor that contains itself counts as too large
		total := len(n.Value) + 1
		for _, child := range n.Content {
			total = min(total+size(child), limit+1)
		}
		sizes[n] = total
		return total
	}
	if size(d.Root) > limit {
		return fmt.Errorf("its aliases expand without bound, or beyond the limit of %d MiB", limit>>20)
	}
	return nil
}
