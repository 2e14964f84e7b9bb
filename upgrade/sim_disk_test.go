package upgrade

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kubestep/internal/disk"
	"kubestep/upgrade/model"
)

// An inode is a file, link or directory, with what a power cut would leave of it.
type inode struct {
	data    []byte
	mode    os.FileMode
	link    string
	synced  bool
	changed time.Time
	// etcd is set on a member's database, and on a snapshot.
	etcd *simData
	// names is nil unless it is a directory.
	names, durableNames map[string]*inode
}

func newDirInode() *inode {
	return &inode{names: map[string]*inode{}, durableNames: map[string]*inode{}}
}

// simDisk changes real files, and remembers which changes have been synced.
type simDisk struct {
	n    *simNode
	root *inode
	// renames are those between directories that are not yet durable. A journal commits both ends at once.
	renames []simRename
}

type simRename struct {
	from, to         *inode
	oldName, newName string
	moved            *inode
}

func (d *simDisk) lookup(path string) *inode {
	node := d.root
	for name := range strings.SplitSeq(strings.TrimPrefix(path, d.n.root), "/") {
		if name != "" && node != nil {
			node = node.names[name]
		}
	}
	return node
}

func (d *simDisk) change(what, path string, real func() error, model func(parent *inode, name string)) error {
	return d.n.effect(what+" "+strings.TrimPrefix(path, d.n.root), func() error {
		err := real()
		if parent := d.lookup(filepath.Dir(path)); err == nil && parent != nil {
			model(parent, filepath.Base(path))
		}
		return err
	})
}

func (d *simDisk) Create(path string, data []byte, like string) error {
	return d.change("create", path, func() error { return disk.OS{}.Create(path, data, like) }, func(parent *inode, name string) {
		parent.names[name] = &inode{data: data, mode: 0o600, changed: d.n.kubelet.now}
		if like != "" {
			parent.names[name].mode = d.lookup(like).mode
		}
	})
}

func (d *simDisk) Mkdir(path string) error {
	return d.change("mkdir", path, func() error { return disk.OS{}.Mkdir(path) }, func(parent *inode, name string) { parent.names[name] = newDirInode() })
}

func (d *simDisk) Symlink(target, path string) error {
	return d.change("link", path, func() error { return os.Symlink(target, path) }, func(parent *inode, name string) { parent.names[name] = &inode{link: target} })
}

func (d *simDisk) Remove(path string) error {
	if !disk.Exists(path) && !d.n.isDead() {
		return nil // no effect
	}
	return d.change("remove", path, func() error { return os.RemoveAll(path) }, func(parent *inode, name string) {
		if parent.names[name].holdsWrites() {
			d.n.failf("%s was deleted, with data that etcd had served", path)
		}
		delete(parent.names, name)
	})
}

func (i *inode) holdsWrites() bool {
	return i != nil && (i.etcd != nil && i.etcd.hasWrites || slices.ContainsFunc(slices.Collect(maps.Values(i.names)), (*inode).holdsWrites))
}

// take removes a file or tree durably, as another program would, and returns it.
func (d *simDisk) take(path string) *inode {
	parent, name := d.lookup(filepath.Dir(path)), filepath.Base(path)
	taken := parent.names[name]
	delete(parent.names, name)
	delete(parent.durableNames, name)
	d.n.must(os.RemoveAll(path))
	return taken
}

func (d *simDisk) Rename(from, to string) error {
	return d.change("rename to", to, func() error { return os.Rename(from, to) }, func(parent *inode, name string) {
		if parent.names[name].holdsWrites() {
			d.n.failf("%s was overwritten, with data that etcd had served", to)
		}
		source := d.lookup(filepath.Dir(from))
		parent.names[name] = source.names[filepath.Base(from)]
		delete(source.names, filepath.Base(from))
		if source != parent {
			d.renames = append(d.renames, simRename{source, parent, filepath.Base(from), name, parent.names[name]})
		}
	})
}

func (d *simDisk) Sync(path string) error {
	if !strings.HasPrefix(path, d.n.root) {
		return nil
	}
	return d.n.effect("sync "+strings.TrimPrefix(path, d.n.root), func() error {
		node := d.lookup(path)
		if node == nil {
			return os.ErrNotExist
		}
		for len(d.renames) > 0 && node.names != nil && (d.renames[0].from == node || d.renames[0].to == node) {
			r := d.renames[0]
			delete(r.from.durableNames, r.oldName)
			r.to.durableNames[r.newName], d.renames = r.moved, d.renames[1:]
		}
		node.synced, node.durableNames = true, maps.Clone(node.names)
		return nil
	})
}

// put makes a durable file, as another program would.
func (d *simDisk) put(path string, data []byte, mode os.FileMode) *inode {
	node := d.root
	names := strings.Split(strings.TrimPrefix(path, d.n.root+"/"), "/")
	for i, name := range names {
		if i == len(names)-1 {
			node.names[name] = &inode{data: data, mode: mode, synced: true, changed: d.n.kubelet.now}
		} else if node.names[name] == nil {
			node.names[name] = newDirInode()
		}
		node.durableNames[name], node = node.names[name], node.names[name]
	}
	d.n.must(os.MkdirAll(filepath.Dir(path), 0o700))
	d.n.must(os.WriteFile(path, data, mode))
	return node
}

// read follows one link, and returns nil for a file that is not there.
func (d *simDisk) read(path string) []byte {
	node := d.lookup(path)
	if node != nil && node.link != "" {
		node = d.lookup(node.link)
	}
	if node == nil {
		return nil
	}
	return node.data
}

func (d *simDisk) nodeFile(path string) model.NodeFile {
	if node := d.lookup(path); node != nil && strings.HasPrefix(path, d.n.root) {
		return model.NodeFile{Data: node.data, Changed: node.changed}
	}
	return model.NodeFile{}
}

// cutPower empties files that were not synced. Unsynced names go too, unless the journal happened to commit them.
func (d *simDisk) cutPower(keepNames bool) {
	delete(d.root.names, "run")
	delete(d.root.durableNames, "run")
	d.renames = nil
	entries, _ := os.ReadDir(d.n.root)
	for _, entry := range entries {
		d.n.must(os.RemoveAll(filepath.Join(d.n.root, entry.Name())))
	}
	d.rebuild(d.n.root, d.root, keepNames)
}

func (d *simDisk) rebuild(path string, node *inode, keepNames bool) {
	switch {
	case node.link != "":
		d.n.must(os.Symlink(node.link, path))
	case node.names == nil:
		if !node.synced {
			node.data, node.synced = []byte{}, true
		}
		d.n.must(os.WriteFile(path, node.data, node.mode))
	default:
		if !keepNames {
			node.names = node.durableNames
		}
		node.durableNames = maps.Clone(node.names)
		d.n.must(os.MkdirAll(path, 0o700))
		for name, child := range node.names {
			d.rebuild(filepath.Join(path, name), child, keepNames)
		}
	}
}
