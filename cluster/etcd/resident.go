package etcd

import (
	"slices"
	"unsafe"

	bolt "go.etcd.io/bbolt"
)

const (
	// regionSize is the most that the kernel maps on one page fault.
	regionSize = 2 << 20
	maxRegions = 4
)

// residentPages keeps a scan of a memory-mapped database from counting the whole
// file against the process. It counts regions, not bytes read, because a long-used
// database has its pages in no order, and each fault maps the neighbours too.
type residentPages struct {
	start, end uintptr
	regions    []uintptr
}

func newResidentPages(tx *bolt.Tx) *residentPages {
	start := tx.DB().Info().Data
	return &residentPages{start: start, end: start + uintptr(tx.Size())}
}

func (r *residentPages) touched(data []byte) {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	region := address &^ (regionSize - 1)
	if slices.Contains(r.regions, region) {
		return
	}
	if len(r.regions) == maxRegions {
		// All of it, since the cursor has also read branch pages, which it does not show.
		releasePages(r.start, r.end-r.start)
		r.regions = r.regions[:0]
	}
	r.regions = append(r.regions, region)
}
