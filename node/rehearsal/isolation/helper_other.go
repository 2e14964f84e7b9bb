//go:build !linux

package isolation

import (
	"context"
	"errors"
)

// Helper exists only on Linux.
type Helper struct{}

// Start fails.
func Start(context.Context, uint64) (*Helper, error) { return nil, errors.ErrUnsupported }

// CopyImage fails.
func (*Helper) CopyImage(int) (Image, error) { return Image{}, errors.ErrUnsupported }

// SnapshotPath returns "".
func (*Helper) SnapshotPath() string { return "" }

// Run fails.
func (*Helper) Run(Spec) (Result, error) { return Result{}, errors.ErrUnsupported }

// Close does nothing.
func (*Helper) Close() {}

// Main fails.
func Main() error { return errors.ErrUnsupported }
