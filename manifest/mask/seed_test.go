package mask

import "flag"

// Property tests are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }
