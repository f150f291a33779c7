//go:build unix

package disk

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// minFreeInodes is enough for the node agent's own files.
const minFreeInodes = 256

// SpaceAt measures the file system that holds the path.
func SpaceAt(path string) (Space, error) {
	var stats unix.Statfs_t
	err := unix.Statfs(path, &stats)
	space := Space{Size: int64(stats.Blocks * uint64(stats.Bsize)), Free: int64(stats.Bavail * uint64(stats.Bsize))}
	if stats.Files > 0 && stats.Ffree < minFreeInodes { // Some file systems do not count inodes.
		space.Free = 0
	}
	return space, err
}

func detailsOf(info fs.FileInfo) details {
	const blockBytes = 512
	stat := info.Sys().(*syscall.Stat_t)
	return details{
		id:      fileID{device: uint64(stat.Dev), inode: stat.Ino}, //nolint:unconvert // The type differs between systems.
		links:   uint64(stat.Nlink),                                //nolint:unconvert // Likewise.
		bytes:   stat.Blocks * blockBytes,
		changed: changeTime(stat),
	}
}

// nextData returns the next range of the file that is not a hole. Both ends are the size if there is none.
func nextData(file *os.File, offset, size int64) (start, end int64, err error) {
	start, err = file.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size, nil
	}
	if err != nil {
		return 0, 0, err
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	return start, end, err
}
