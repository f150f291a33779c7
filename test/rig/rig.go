// Package rig runs the built piloop beside the pinned Pi, for the tests, the demo and the benchmarks.
package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// controller-runtime prints a stack trace if nobody has chosen a logger.
func init() { log.SetLogger(logr.Discard()) }

// Root is the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Binary is what `make build` builds.
func Binary() string { return filepath.Join(Root(), "bin", "piloop") }

// PiDir holds the pinned pi and its runtime.
func PiDir() string { return installed("pi", filepath.Join("pi", "bin", "pi")) }

// KubernetesDir holds kube-apiserver, etcd and kubectl.
func KubernetesDir() string { return installed("kubernetes", filepath.Join("kubernetes", "kubectl")) }

// Promtool is Prometheus's checker.
func Promtool() string {
	return filepath.Join(installed("promtool", filepath.Join("bin", "promtool")), "promtool")
}

// Chromium is the browser of the tests.
func Chromium() string {
	return filepath.Join(installed("chromium", filepath.Join("bin", "chromium")), "chromium")
}

// MCPServers holds mcp-server-everything and mcp-server-filesystem.
func MCPServers() string {
	return installed("mcp-servers", filepath.Join("mcp", "node_modules", ".bin", "mcp-server-everything"))
}

func installed(target, program string) string {
	path := filepath.Join(Root(), ".tools", program)
	if _, err := os.Stat(path); err != nil {
		panic(fmt.Sprintf("%v; run `make %s`, or use `make test`, which installs all that it needs", err, target))
	}
	return filepath.Dir(path)
}

// Path finds the pinned Pi first.
func Path() string { return PiDir() + string(filepath.ListSeparator) + os.Getenv("PATH") }

// RelaxedGC is a variable that lets a Go program use more memory to save processor time. Benchmarks must not use it.
const RelaxedGC = "GOGC=400"

// Environ is a whole environment with its own home. Nothing in it names the developer's cluster,
// data directory or keys. Later variables replace earlier ones.
func Environ(home string, variables ...string) []string {
	return append([]string{"HOME=" + home, "PATH=" + Path(), "PI_OFFLINE=1", "GORACE=atexit_sleep_ms=0"}, variables...)
}

// Lines splits text at its line feeds, and returns none for no text.
func Lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
