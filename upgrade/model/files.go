package model

// A FileChange is a change to a file on the host that a pod's manifest names, such as an audit policy.
type FileChange struct {
	Path string `json:"path"`
	// Before is what the pod last worked with, and After what it is to get. Either is nil if there is no such file.
	Before []byte `json:"-"`
	After  []byte `json:"-"`
}
