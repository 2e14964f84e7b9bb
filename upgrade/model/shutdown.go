package model

import (
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// DefaultShutdownTimeout is what upstream's --shutdown-send-retry-after allows requests in flight.
const DefaultShutdownTimeout = 2 * time.Second

// While a cluster's only API server shuts down with no stand-in, every new request is refused. So the server gets
// IdleShutdownTimeout instead of the default, unless a request has been in flight for SlowRequest just before it is stopped.
const (
	SlowRequest         = 100 * time.Millisecond
	IdleShutdownTimeout = 300 * time.Millisecond
)

// GracePeriod returns how long the kubelet lets a pod take to shut down.
func GracePeriod(file manifest.File) time.Duration {
	if file.Pod != nil && file.Pod.Spec.TerminationGracePeriodSeconds != nil {
		return time.Duration(*file.Pod.Spec.TerminationGracePeriodSeconds) * time.Second
	}
	return 30 * time.Second
}

// ShutdownTimeout returns how long a terminating pod gets, and whether kubestep kills it after that time.
//
// Only an API server is killed early. With watches open it refuses new connections at once, and
// then uses its whole grace period to serve nothing but those watches.
func ShutdownTimeout(file manifest.File, override *time.Duration) (timeout time.Duration, killEarly bool) {
	switch {
	case file.Component() != manifest.APIServer:
	case override != nil:
		return *override, true
	case !needsFullShutdown(file):
		return DefaultShutdownTimeout, true
	}
	return GracePeriod(file), false
}

// HasIdleShutdown reports whether IdleShutdownTimeout can apply to an API server.
func HasIdleShutdown(apiServer manifest.File, override *time.Duration) bool {
	_, killEarly := ShutdownTimeout(apiServer, override)
	_, stoppedByLabel := InterimBase(apiServer)
	return killEarly && override == nil && stoppedByLabel
}

// needsFullShutdown reports whether the operator has tuned the shutdown, or a kill could lose audit events.
func needsFullShutdown(apiServer manifest.File) bool {
	command := argv.Resolve(apiServer.Container())
	tuned := slices.ContainsFunc(command.Args, func(w argv.Word) bool {
		isDefault := strings.HasSuffix(w.Text, "=0s") || strings.HasSuffix(w.Text, "=false")
		return !isDefault && (strings.HasPrefix(w.Text, "--shutdown-") || strings.HasPrefix(w.Text, "--shutdown_"))
	})
	// A log is written before each response unless it is batched. A webhook is batched unless it is told to block.
	logMode, _ := apiServer.Flag("audit-log-mode")
	webhook, _ := apiServer.Flag("audit-webhook-config-file")
	webhookMode, _ := apiServer.Flag("audit-webhook-mode")
	buffersAudit := logMode == "batch" || webhook != "" && !strings.HasPrefix(webhookMode, "blocking")
	return command.Opaque != "" || tuned || buffersAudit
}
