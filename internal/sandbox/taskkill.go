package sandbox

import (
	"path/filepath"
	"strconv"
)

// taskkillCommand ends a process and its descendants on Windows.
func taskkillCommand(systemRoot string, pid int) []string {
	return []string{filepath.Join(systemRoot, "System32", "taskkill.exe"), "/PID", strconv.Itoa(pid), "/T", "/F"}
}
