package disk

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// SpaceAt measures the file system that holds the path.
func SpaceAt(path string) (Space, error) {
	var free, size uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &size, nil)
	}
	return Space{Size: int64(size), Free: int64(free)}, err
}

func detailsOf(info fs.FileInfo) details {
	return details{links: 1, bytes: info.Size(), changed: info.ModTime()}
}

// nextData knows of no holes.
func nextData(_ *os.File, offset, size int64) (start, end int64, err error) { return offset, size, nil }
