package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

// RemoveAll is os.RemoveAll that also gets past directories which their owner may not write or enter.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := GrantOwner(path, 0o700); err != nil {
		return err
	}
	unlock := Walker{Visit: func(entry File) error {
		if entry.IsDir() {
			return entry.Dir.Chmod(entry.Name(), 0o700)
		}
		return nil
	}}
	if err := unlock.WalkPath(context.Background(), path); err != nil {
		return err
	}
	return os.RemoveAll(path)
}

// ResetDir puts an empty directory in place of whatever is at the path.
func ResetDir(path string) error {
	if err := RemoveAll(path); err != nil {
		return err
	}
	return os.MkdirAll(path, 0o700)
}

// GrantOwner adds to the mode of what is at the path, if anything is. The path must be one that no agent can replace by a link.
func GrantOwner(path string, access fs.FileMode) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || info.Mode()&access == access {
		return err
	}
	return os.Chmod(path, info.Mode()|access)
}
