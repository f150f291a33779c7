package problem

import "github.com/piloop/piloop/api/v1alpha1/reason"

// OrStorageFailed returns a problem or nil as it is. It takes any other error for a failure to write to the data directory,
// so it is for work that touches only that directory.
func OrStorageFailed(err error) error {
	if _, ok := As(err); ok || err == nil {
		return err
	}
	return New(reason.StorageFailed,
		"The node could not write to its data directory: %v. Free some space or repair the disk, then send another Turn.", err)
}
