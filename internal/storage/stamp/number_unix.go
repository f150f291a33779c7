//go:build unix

package stamp

import (
	"io/fs"
	"syscall"
)

func number(info fs.FileInfo) any {
	stat := info.Sys().(*syscall.Stat_t)
	return []any{stat.Dev, stat.Ino}
}
