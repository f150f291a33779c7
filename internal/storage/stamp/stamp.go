// Package stamp sums up files in text that differs once they have changed, without reading them.
package stamp

import (
	"fmt"
	"io/fs"
	"os"
)

// Identity differs once a path leads to another file, or to none.
func Identity(paths ...string) string { return of(paths, number) }

// Content also differs once a file has been written to.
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
