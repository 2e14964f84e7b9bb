//go:build integration

package disk

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"kubestep/internal/labtest"
)

// privateTmpfs mounts a file system that only the calling goroutine sees. Its thread
// is never unlocked, so it ends with the test and takes the mount namespace along.
func privateTmpfs(t *testing.T, options string) string {
	t.Helper()
	if os.Geteuid() != 0 {
		labtest.Unavailable(t, "mounting a file system needs root")
	}
	dir := t.TempDir()
	runtime.LockOSThread()
	check(t, unix.Unshare(unix.CLONE_NEWNS))
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { check(t, unix.Unmount(dir, 0)) })
	check(t, os.WriteFile(filepath.Join(dir, "pod.yaml"), []byte("old"), 0o600))
	return dir
}

// aclFor is an access control list, as the kernel stores it, that lets one more user read.
func aclFor(uid uint32) string {
	const version, owner, user, group, mask, others, nobody = 2, 1, 2, 4, 16, 32, ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range [][3]uint32{{owner, 6, nobody}, {user, 4, uid}, {group, 0, nobody}, {mask, 4, nobody}, {others, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16), entry[2])
	}
	return string(acl)
}

func attribute(path, name string) string {
	buffer := make([]byte, 1024)
	n, _ := unix.Getxattr(path, name, buffer)
	return string(buffer[:max(n, 0)])
}

func TestReplaceKeepsOwnerAndAttributes(t *testing.T) {
	path := filepath.Join(privateTmpfs(t, ""), "pod.yaml")
	attributes := map[string]string{
		"security.label":          "system_u:object_r:kubernetes_file_t:s0\x00",
		"trusted.note":            "kept",
		"system.posix_acl_access": aclFor(4321),
	}
	check(t, os.Chown(path, 1234, 5678))
	for name, value := range attributes {
		check(t, unix.Setxattr(path, name, []byte(value), 0))
	}
	check(t, Replace(OS{}, path, []byte("new"), nil))

	var stat unix.Stat_t
	check(t, unix.Stat(path, &stat))
	if stat.Uid != 1234 || stat.Gid != 5678 {
		t.Errorf("the owner is %d:%d", stat.Uid, stat.Gid)
	}
	wantMode(t, path, 0o640)
	for name, want := range attributes {
		if got := attribute(path, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestReplaceAddsNoReaderFromTheDirectory(t *testing.T) {
	dir := privateTmpfs(t, "")
	path := filepath.Join(dir, "pod.yaml")
	check(t, os.Chmod(path, 0o640))
	check(t, unix.Setxattr(dir, "system.posix_acl_default", []byte(aclFor(4321)), 0))
	check(t, Replace(OS{}, path, []byte("new"), nil))
	if acl := attribute(path, "system.posix_acl_access"); acl != "" {
		t.Errorf("the file has gained the access control list %q", acl)
	}
	wantMode(t, path, 0o640)
}

func TestReplaceOnADiskWithNoRoom(t *testing.T) {
	for name, test := range map[string]struct {
		options string
		remount uintptr
		want    error
	}{
		"full":      {options: "size=16k", want: unix.ENOSPC},
		"no inodes": {options: "nr_inodes=2", want: unix.ENOSPC},
		"read-only": {remount: unix.MS_RDONLY, want: unix.EROFS},
	} {
		t.Run(name, func(t *testing.T) {
			dir := privateTmpfs(t, test.options)
			check(t, unix.Mount("", dir, "", unix.MS_REMOUNT|test.remount, ""))
			data := make([]byte, 64<<10)
			space, err := SpaceAt(filepath.Join(dir, "not", "yet"))
			check(t, err)
			if space.ReadOnly != (test.remount == unix.MS_RDONLY) || !space.ReadOnly && space.Free >= uint64(len(data)) {
				t.Errorf("SpaceAt() = %+v", space)
			}
			if err := Replace(OS{}, filepath.Join(dir, "pod.yaml"), data, nil); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
			wantFiles(t, dir, map[string]string{"pod.yaml": "old"})
		})
	}
}
