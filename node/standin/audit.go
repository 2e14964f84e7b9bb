package standin

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

// auditLog is the stand-in's own audit log. Two servers cannot share one, because each rotates it.
type auditLog struct {
	inContainer string
	// onHost is empty when no hostPath volume holds the real log.
	onHost string
	// needsMount is set when the real log is mounted as a single file, which leaves no room beside it.
	needsMount bool
}

// auditLogOf reports false unless the server writes its audit log to a file.
func auditLogOf(apiServer manifest.File) (auditLog, bool) {
	realLog := flag(apiServer, "audit-log-path")
	if realLog == "" || realLog == "-" || strings.HasPrefix(realLog, "/dev/") {
		return auditLog{}, false
	}
	log := auditLog{inContainer: standInLogPath(realLog)}
	if realOnHost, ok := apiServer.HostPath(realLog); ok {
		log.onHost = standInLogPath(realOnHost)
		reached, _ := apiServer.HostPath(log.inContainer)
		log.needsMount = reached != log.onHost
	}
	return log, true
}

// standInLogPath names the log so that a collector that matches "audit*" or "*.log" matches it too.
func standInLogPath(log string) string {
	extension := path.Ext(log)
	return strings.TrimSuffix(log, extension) + ".stand-in" + extension
}

// mount makes the log's directory on the node reachable, and returns the log's path in the container.
func (l auditLog) mount(pod *corev1.Pod, server *corev1.Container) string {
	if !l.needsMount {
		return l.inContainer
	}
	// The directory is mounted and not the file, which the kubelet would create readable by everyone.
	const volume, mountPath = Name + "-audit", "/" + Name + "-audit"
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name:         volume,
		VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path.Dir(l.onHost)}},
	})
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mountPath})
	return path.Join(mountPath, path.Base(l.onHost))
}
