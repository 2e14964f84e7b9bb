package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"kubestep/cluster/etcd"
	"kubestep/cmd/kubestep/report"
	"kubestep/internal/disk"
	"kubestep/manifest"
)

func (a *app) etcdCommand() *cobra.Command {
	return commandGroup("etcd", "Take and restore etcd snapshots", a.snapshotCommand(), a.restoreCommand())
}

func (a *app) snapshotCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save and verify a snapshot of etcd",
		Long: `Snapshot saves etcd's database to a new file that only root can read. Without
FILE it goes to snapshots/ in the state directory, where it is never pruned.`,
		Example: "  kubestep etcd snapshot /root/etcd.db",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.run(func(cmd *cobra.Command, args []string) (output, error) {
			access, err := a.etcdAccess()
			if err != nil {
				return nil, &exitError{code: exitRefused, err: err, hint: "run it as root on a control-plane node"}
			}
			out := &snapshotOutput{}
			path := filepath.Join(a.stateDir, "snapshots", time.Now().UTC().Format("etcd-20060102-150405.db"))
			if len(args) == 1 {
				path = args[0]
			} else if !dryRun {
				err = disk.MakeDir(disk.OS{}, filepath.Dir(path))
			}
			if out.Snapshot.Path = path; dryRun || err != nil {
				return out, err
			}
			out.Snapshot, err = etcd.SnapshotToNewFile(cmd.Context(), access, path)
			if errors.Is(err, fs.ErrExist) || errors.Is(err, etcd.ErrNoSpace) {
				return nil, &exitError{code: exitRefused, err: err, hint: "name another file"}
			} else if err != nil {
				return nil, err
			}
			out.Changed = true
			return out, nil
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say where it would go, and save nothing")
	return cmd
}

func (a *app) etcdAccess() (etcd.Access, error) {
	files, err := manifest.ReadDir(a.manifestsDir)
	if err != nil {
		return etcd.Access{}, fmt.Errorf("finding etcd: %w", err)
	}
	return etcd.Find(files)
}

type snapshotOutput struct {
	envelope
	Snapshot etcd.Info `json:"snapshot"`
}

func (o *snapshotOutput) print(w *report.Writer, _ format) {
	if s := o.Snapshot; o.Changed {
		w.Printf("Saved and verified %s\n  %.1f MiB, revision %d, from etcd %s\n",
			report.Clean(s.Path), float64(s.Size)/(1<<20), s.Revision, s.Needs.Series())
	} else {
		w.Printf("The snapshot would go to %s\n", report.Clean(s.Path))
	}
}
