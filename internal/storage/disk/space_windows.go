package disk

import "golang.org/x/sys/windows"

// SpaceAt measures the file system that holds the path.
func SpaceAt(path string) (Space, error) {
	var free, size uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &size, nil)
	}
	return Space{Size: int64(size), Free: int64(free)}, err
}
