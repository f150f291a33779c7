//go:build unix

package disk

import "golang.org/x/sys/unix"

// SpaceAt measures the file system that holds the path.
func SpaceAt(path string) (Space, error) {
	var stats unix.Statfs_t
	err := unix.Statfs(path, &stats)
	return Space{Size: int64(stats.Blocks * uint64(stats.Bsize)), Free: int64(stats.Bavail * uint64(stats.Bsize))}, err
}
