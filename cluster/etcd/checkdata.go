package etcd

import (
	"fmt"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// DataReader reads data directories. Outside tests its functions are HasData and ReadData.
type DataReader struct {
	HasData  func(LocalMember) bool
	ReadData func(LocalMember) Data
	// DefaultDir is where kubeadm puts the data. Outside tests it is DefaultDataDir.
	DefaultDir string
}

// DefaultDataDir is kubeadm's default for etcd.local.dataDir.
const DefaultDataDir = "/var/lib/etcd"

// CheckIsLatest is for a manifest that replaces a lost or broken one, which cannot say where the member's data was.
// It refuses if kubeadm's default directory, or that of an earlier manifest, has later data of the same cluster.
func (r DataReader) CheckIsLatest(to manifest.File, earlier []manifest.File) []lint.Finding {
	next, err := Local(to)
	if err != nil {
		return nil
	}
	candidates := []LocalMember{{DataDir: r.DefaultDir}}
	for _, file := range earlier {
		if access, err := Local(file); err == nil && !slices.ContainsFunc(candidates, access.Member.SameDirectories) {
			candidates = append(candidates, access.Member)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(m LocalMember) bool {
		return m.SameDirectories(next.Member) || !r.HasData(m)
	})
	if len(candidates) == 0 {
		return nil
	}
	data := r.ReadData(next.Member)
	for _, candidate := range candidates {
		other := r.ReadData(candidate)
		sameMember := !differ(other.ClusterID, data.ClusterID) && !differ(other.MemberID, data.MemberID)
		if data.Present && !data.InUse && sameMember && other.Revision > data.Revision {
			return refusal(ruleDataDirectory,
				fmt.Sprintf("%s is at revision %d, and %s has the same member's data at %d, "+
					"so the writes in between would be lost",
					data.Dir, data.Revision, other.Dir, other.Revision),
				"name "+other.Dir+" in the manifest; if that data is not wanted, rename the directory first")
		}
	}
	return nil
}

// Check refuses to go from one manifest to another if etcd would then start without the member's latest data.
// The manifest from may be absent or broken. The member local is as Inspect last saw it, and may be zero.
func (r DataReader) Check(from, to manifest.File, local Member) []lint.Finding {
	next, err := Local(to)
	previous, previousErr := Local(from)
	switch {
	case err != nil && previousErr == nil:
		return refusal(ruleDataDirectory, "etcd's data cannot be found from the new manifest: "+err.Error(),
			"keep --data-dir on a hostPath volume that holds "+previous.Member.DataDir)
	case err != nil:
		return nil // neither manifest says where the data is; Inspect reports that
	}
	if previous.Member.SameDirectories(next.Member) && r.HasData(next.Member) {
		return nil
	}
	return checkData(r.ReadData(previous.Member), r.ReadData(next.Member), next.Member.Joins, local)
}

func checkData(from, to Data, joins bool, local Member) []lint.Finding {
	const moveHint = "check the hostPath and --data-dir for a typo; " +
		"to move the data, see \"Moving the data\" in docs/etcd.md"
	const restoreHint = "; to go back to older data, use `kubestep etcd restore FILE`"
	running := from.InUse || local.Health == Healthy || local.Health == Answering
	revision := max(from.Revision, local.Revision)
	switch {
	case !to.Present && joins && !from.Present && !running:
		return nil // the member was added again, and gets its data from the others
	case !to.Present:
		return refusal(ruleDataDirectory,
			fmt.Sprintf("%s holds no etcd data, so etcd would start there without any of the cluster's objects", to.Dir),
			moveHint)
	case differ(from.ClusterID, to.ClusterID), differ(from.MemberID, to.MemberID), differ(local.ID, to.MemberID):
		return refusal(ruleDataDirectory,
			fmt.Sprintf("%s holds the data of another etcd: member %s of cluster %s", to.Dir, to.MemberID, to.ClusterID),
			moveHint)
	case to.InUse:
		return nil // the running member's own files, renamed or reached by another path
	case running && to.Revision <= revision:
		return refusal(ruleDataDirectory,
			fmt.Sprintf("%s is a copy at revision %d, and etcd is still writing to its own data, "+
				"so those writes would be lost", to.Dir, to.Revision),
			moveHint+restoreHint)
	case to.Revision < revision:
		return refusal(ruleDataDirectory,
			fmt.Sprintf("%s is at revision %d, and the member's data is at %d, so the writes in between would be lost",
				to.Dir, to.Revision, revision),
			moveHint+restoreHint)
	}
	return nil
}

// differ compares two IDs, either of which may be unknown.
func differ(a, b ID) bool { return a != 0 && b != 0 && a != b }
