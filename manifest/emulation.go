package manifest

import (
	"strings"

	"kubestep/manifest/argv"
)

// EmulationFlags returns --emulated-version, and the flags that a component refuses without it.
func EmulationFlags() []string {
	return []string{"emulated-version", "emulation-forward-compatible", "runtime-config-emulation-forward-compatible"}
}

// EmulatedVersion returns the release that --emulated-version names, or the zero Version.
func (f File) EmulatedVersion() Version {
	var emulated Version
	// The flag may be repeated. An item is "1.33", or "kube=1.33" among other components.
	values := argv.Resolve(f.Container()).Values("emulated-version")
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		series := strings.TrimPrefix(strings.TrimSpace(item), "kube=")
		if version, err := ParseVersion(series + ".0"); err == nil {
			emulated = version
		}
	}
	return emulated
}

// Emulates reports whether the component behaves as an older minor than that of its image.
func (f File) Emulates() bool { return f.Version().ActingAs(f.EmulatedVersion()) != f.Version() }

// WithoutEmulation returns the file without any of the EmulationFlags.
func (f File) WithoutEmulation() (_ File, err error) {
	for _, name := range EmulationFlags() {
		if f, err = f.WithoutFlag(name); err != nil {
			return File{}, err
		}
	}
	return f, nil
}

// ActingAs returns the release that a binary of this version behaves as, given its --emulated-version or the zero Version.
func (v Version) ActingAs(emulated Version) Version {
	if !emulated.IsZero() && emulated.MinorsAfter(v) < 0 {
		return emulated
	}
	return v
}
