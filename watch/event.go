package watch

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"
)

// Cause is what a line of the kubelet's log means.
type Cause string

// The lines that matter. At default verbosity none says that a container started.
const (
	PodStarting  Cause = "began"
	CrashLoop    Cause = "crash-loop"
	PullFailed   Cause = "pull-failed"
	MountFailed  Cause = "mount-failed"
	CreateFailed Cause = "create-failed" // of a sandbox or a container
	Rejected     Cause = "rejected"
	Unparsable   Cause = "unparsable"
	AwaitingSync Cause = "awaiting-sync" // until Synced, the kubelet stops no pod
	Synced       Cause = "synced"
)

// Event is a line of the kubelet's log that concerns a static pod.
type Event struct {
	At    time.Time `json:"at"`
	Cause Cause     `json:"cause"`
	// Pod and UID are as in Pod; File is a manifest's path. Each is set if the line contains it.
	Pod  string `json:"pod,omitempty"`
	UID  string `json:"uid,omitempty"`
	File string `json:"file,omitempty"`
	Text string `json:"text"`
}

// causes is searched in order.
var causes = []struct {
	cause   Cause
	pattern *regexp.Regexp
}{
	{Unparsable, regexp.MustCompile(`Unable to process watch event|Could not process manifest file`)},
	{PodStarting, regexp.MustCompile(`VerifyControllerAttachedVolume started`)},
	{Rejected, regexp.MustCompile(`Pod admission denied|Failed to admit pod`)},
	{MountFailed, regexp.MustCompile(`MountVolume\.\w+ failed`)},
	{PullFailed, syncError("ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName|ImageInspectError")},
	{CrashLoop, syncError("CrashLoopBackOff")},
	{CreateFailed, syncError("CreatePodSandboxError|CreateContainerError|CreateContainerConfigError")},
	{AwaitingSync, regexp.MustCompile(`Waiting for node sync before watching apiserver pods`)},
	{Synced, regexp.MustCompile(`Watching apiserver`)},
}

func syncError(reasons string) *regexp.Regexp {
	return regexp.MustCompile(`Error syncing pod.*\b(` + reasons + `)\b`)
}

var (
	podField  = regexp.MustCompile(`\bpod="([^"/]+/[^"]+)"`)
	uidField  = regexp.MustCompile(`\bpodUID="?([\w-]+)|\(UID: \\?"([\w-]+)`)
	fileField = regexp.MustCompile(`\bpath="([^"]+)"|config file \\?"([^"\\]+)`)
	// A runtime that is restarting fails every call, which says nothing about the pod.
	runtimeUnavailable = regexp.MustCompile(`code = (Unavailable|Canceled)|connection error|is reserved for`)
)

// ParseEvent reads one message of the kubelet on the named node, in klog's text
// or JSON format. It reports false for a message that does not matter.
func ParseEvent(at time.Time, message, node string) (Event, bool) {
	text := flatten(message)
	for _, c := range causes {
		if !c.pattern.MatchString(text) {
			continue
		}
		if (c.cause == CreateFailed || c.cause == PullFailed) && runtimeUnavailable.MatchString(text) {
			break
		}
		event := Event{At: at, Cause: c.cause, UID: last(uidField, text), Text: text}
		if c.cause == Unparsable {
			event.File = last(fileField, text)
		} else {
			event.Pod = strings.TrimSuffix(last(podField, text), "-"+node)
		}
		return event, true
	}
	return Event{}, false
}

// last returns the final match's group: klog puts fields after the error text, which may quote anything.
func last(pattern *regexp.Regexp, text string) string {
	matches := pattern.FindAllStringSubmatch(text, -1)
	if matches == nil {
		return ""
	}
	return strings.Join(matches[len(matches)-1][1:], "")
}

// flatten rewrites a JSON message in the text format.
func flatten(message string) string {
	var entry struct {
		Msg, Err, PodUID, Path, Reason, Message string
		Pod                                     struct{ Namespace, Name string }
	}
	if !strings.HasPrefix(message, "{") {
		return message
	}
	// A field of another type is left empty, and the rest are still read.
	_ = json.Unmarshal([]byte(message), &entry)
	if entry.Msg == "" {
		return message
	}
	pod := ""
	if entry.Pod.Name != "" {
		pod = entry.Pod.Namespace + "/" + entry.Pod.Name
	}
	text := entry.Msg
	for _, field := range [][2]string{
		{"err", entry.Err}, {"reason", entry.Reason}, {"message", entry.Message},
		{"path", entry.Path}, {"pod", pod}, {"podUID", entry.PodUID},
	} {
		if field[1] != "" {
			text += " " + field[0] + `="` + field[1] + `"`
		}
	}
	return text
}
