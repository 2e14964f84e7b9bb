package isolation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// procDir shows the processes of the helper's PID namespace. /proc itself is still the node's.
const procDir = scratchDir + "/proc"

// Main is the helper process.
func Main() error {
	if os.Getpid() != 1 || len(os.Args) != 2 {
		return errors.New("this name is for the process that kubestep starts in namespaces of its own")
	}
	// Programs inherit their priority and their capabilities from the thread that starts them.
	runtime.LockOSThread()
	unix.Umask(0) // programs that do not run as root must be able to use what is made for them
	if err := mountScratch(os.Args[1]); err != nil {
		return fmt.Errorf("mounting scratch space: %w", err)
	}
	output := json.NewEncoder(os.Stdout)
	var spec Spec
	if err := errors.Join(output.Encode(Result{}), json.NewDecoder(os.Stdin).Decode(&spec)); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()

	ctx, cancel := context.WithTimeout(context.Background(), spec.Timeout)
	defer cancel()
	c := &controlPlane{Spec: spec, result: Result{StartTimes: map[string]time.Duration{}}}
	err := errors.Join(addAddresses(spec.Addresses), restrictPrograms())
	if err == nil {
		err = c.run(ctx)
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		c.result.Failure = failure
	} else if err != nil {
		c.result.Err = err.Error()
	}
	return output.Encode(c.result)
}

func mountScratch(size string) error {
	// No mount below may reach the node, while the node's unmounts must still take effect here.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", scratchDir, "tmpfs", unix.MS_NOSUID, "mode=700,size="+size); err != nil {
		return err
	}
	return mountProc(procDir)
}

func mountProc(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return unix.Mount("proc", dir, "proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

// addAddresses gives the loopback interface, which is the only one, the node's addresses.
func addAddresses(addresses []netip.Addr) error {
	loopback, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(loopback)
	}
	for i := 0; err == nil && i < len(addresses); i++ {
		address := &netlink.Addr{IPNet: netlink.NewIPNet(net.IP(addresses[i].AsSlice())), Flags: unix.IFA_F_NODAD}
		err = netlink.AddrReplace(loopback, address)
	}
	if err != nil {
		return fmt.Errorf("setting up the private network: %w", err)
	}
	return nil
}

// restrictPrograms gives the programs that this thread starts the lowest priority, makes them the first that the kernel
// kills for memory, and leaves them no capability with which to get out of their namespaces or their root directory.
func restrictPrograms() error {
	const lowestPriority = 19
	errs := []error{
		unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), lowestPriority),
		os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		switch capability {
		case unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_NET_BIND_SERVICE:
		default:
			// An older kernel does not know the newest capabilities.
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); !errors.Is(err, unix.EINVAL) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}
