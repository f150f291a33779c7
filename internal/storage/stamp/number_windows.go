package stamp

import (
	"io/fs"
	"syscall"
)

func number(info fs.FileInfo) any { return info.Sys().(*syscall.Win32FileAttributeData).CreationTime }
