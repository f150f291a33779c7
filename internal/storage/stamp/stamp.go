// Package stamp detects changes to files without reading them. A stamp is text that can be compared with an earlier stamp.
package stamp

import (
	"fmt"
	"io/fs"
	"os"
)

// Identity returns a stamp that changes when a path leads to another file, or to none.
func Identity(paths ...string) string { return of(paths, number) }

// FileID returns a stamp that is the same for all paths to one file, and empty if there is no file.
func FileID(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(number(info))
}

// Content returns a stamp that also changes when a file is written to.
func Content(paths ...string) string {
	return of(paths, func(info fs.FileInfo) any { return []any{number(info), info.Size(), info.ModTime().UnixNano()} })
}

func of(paths []string, describe func(fs.FileInfo) any) string {
	var text []byte
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			text = fmt.Appendln(text, path, describe(info))
		}
	}
	return string(text)
}
