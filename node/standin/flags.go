package standin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// flagValues maps flags, named without dashes, to their values.
type flagValues map[string]string

// overrides returns the flags in which the stand-in differs from the real server, except for the audit log.
func overrides(apiServer manifest.File, realPort, port int) flagValues {
	flags := flagValues{
		"secure-port": strconv.Itoa(port),
		// It would otherwise publish its own port as the kubernetes Service's, and withdraw the node as it stops.
		"endpoint-reconciler-type": "none",
		// On SIGTERM, clients must reconnect at once, and not be told to wait 5 s.
		// Watches stay open: if all ended at that moment, each would dial the real server separately and overload it.
		"shutdown-delay-duration":   "0s",
		"shutdown-send-retry-after": "false",
	}

	// Discovery, and OIDC's link to the signing keys, must go on naming the real port.
	host := cmp.Or(flag(apiServer, "external-hostname"), flag(apiServer, "advertise-address"))
	if _, _, err := net.SplitHostPort(host); err != nil && host != "" {
		flags["external-hostname"] = net.JoinHostPort(host, strconv.Itoa(realPort))
	}
	return flags
}

func flag(file manifest.File, name string) string {
	value, _ := file.Flag(name)
	return value
}

// checkCommandLine returns an error if a manifest's flags cannot be read and added to with certainty.
func checkCommandLine(apiServer manifest.File) error {
	command := argv.Resolve(apiServer.Container())
	if command.Opaque != "" {
		return fmt.Errorf("its command line cannot be worked out: %s", command.Opaque)
	}
	for _, word := range command.Args {
		if word.InScript {
			return errors.New("a shell script starts it, and what else that does may not be safe to do twice")
		}
		name, _, _ := strings.Cut(word.Text, "=")
		unknownFlag := !strings.HasPrefix(name, "-") || strings.Contains(name, "$")
		if word.Opaque && (unknownFlag || flagName(name) == "audit-log-path") {
			return fmt.Errorf("its argument %q is known only at run time", word.Text)
		}
	}
	return nil
}

// flagName returns the name that the server's parser sees in an argument, or "" if it is no flag.
func flagName(argument string) string {
	if !strings.HasPrefix(argument, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(argument, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

// setFlags replaces every mention of some flags with one at the end.
func setFlags(server *corev1.Container, flags flagValues) {
	lists := map[argv.Field]*[]string{argv.FieldCommand: &server.Command, argv.FieldArgs: &server.Args}
	words := argv.Resolve(*server).Args
	var stale []argv.Word
	for i, word := range words {
		if _, replaced := flags[flagName(word.Text)]; !replaced {
			continue
		}
		stale = append(stale, word)
		if !strings.Contains(word.Text, "=") && i+1 < len(words) && !words[i+1].IsFlag() {
			stale = append(stale, words[i+1])
		}
	}
	last := lists[argv.FieldArgs]
	if len(server.Args) == 0 && len(server.Command) > 0 {
		last = lists[argv.FieldCommand]
	}
	for _, word := range slices.Backward(stale) {
		list := lists[word.Field]
		*list = slices.Delete(*list, word.Index, word.Index+1)
	}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		*last = append(*last, "--"+name+"="+flags[name])
	}
}
