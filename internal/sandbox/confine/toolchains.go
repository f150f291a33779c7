package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/piloop/piloop/internal/storage/stamp"
)

// installationMarks tell a toolchain's own directory from a project that merely has a bin.
var installationMarks = []string{
	"pkg/tool",      // Go
	"include/node",  // Node
	"pyvenv.cfg",    // a Python environment
	"conda-meta",    // a conda environment
	"lib/jvm.cfg",   // a JDK
	"lib/rustlib",   // Rust
	"lib/ruby",      // Ruby
	"shims",         // pyenv, rbenv, asdf and mise
	"Cellar",        // Homebrew
	"include/c++",   // GCC
	"lib/clang",     // LLVM
	"lib/pkgconfig", // most of what is built from source
}

// toolchains finds what the programs on PATH need in order to run. It looks again when one of
// PATH's directories has changed.
type toolchains struct {
	mu    sync.Mutex
	stamp string
	paths []string
}

func (t *toolchains) of(environ []string) []string {
	now := stamp.Content(pathDirs(environ)...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if now != t.stamp {
		t.stamp, t.paths = now, findToolchains(resolveAll(pathDirs(environ)), Inherited(environ))
	}
	return t.paths
}

func pathDirs(environ []string) []string { return filepath.SplitList(Lookup(environ, "PATH")) }

func findToolchains(dirs, env []string) (paths []string) {
	home := strings.Join(resolveAll([]string{Lookup(env, "HOME")}), "")
	for _, name := range []string{"RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		paths = append(paths, Lookup(env, name))
	}
	for _, dir := range dirs {
		paths = append(paths, installationOf(dir, dir, home))
		if dir == "/usr/bin" || dir == "/usr/sbin" {
			continue // Thousands of links, which stay within the system.
		}
		entries, _ := os.ReadDir(dir) // What cannot be listed holds no program.
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink != 0 {
				for _, program := range resolveAll([]string{filepath.Join(dir, entry.Name())}) {
					if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
						paths = append(paths, installationOf(filepath.Dir(program), program, home))
					}
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// installationOf returns the installation that a directory of programs belongs to, or else the fallback.
func installationOf(bin, fallback, home string) string {
	if project, _, found := strings.Cut(bin+"/", "/node_modules/"); found {
		return filepath.Join(project, "node_modules")
	}
	prefix := filepath.Dir(bin)
	if Within(home, prefix) || filepath.Base(prefix) == ".local" { // Beside these programs are the user's own files.
		return fallback
	}
	for _, mark := range installationMarks {
		if _, err := os.Stat(filepath.Join(prefix, mark)); err == nil {
			return prefix
		}
	}
	return fallback
}
