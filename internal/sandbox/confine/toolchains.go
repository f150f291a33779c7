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

// installationMarks distinguish a toolchain's own directory from a project that merely has a bin.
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

// toolchainVariables name files and directories that toolchains need.
var toolchainVariables = []string{
	"RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR",
}

// toolchainCache holds the last result of findToolchains, which reads every directory on PATH.
var toolchainCache struct {
	sync.Mutex
	key   string
	paths []string
}

// toolchains returns the paths that the programs on PATH need in order to run. It searches again when a directory on
// PATH has changed.
func toolchains(env []string) []string {
	key := strings.Join(env, "\x00") + stamp.Content(pathDirs(env)...)
	toolchainCache.Lock()
	defer toolchainCache.Unlock()
	if key != toolchainCache.key {
		toolchainCache.key = key
		toolchainCache.paths = findToolchains(resolveAll(pathDirs(env)), env)
	}
	return toolchainCache.paths
}

func pathDirs(env []string) []string { return filepath.SplitList(Lookup(env, "PATH")) }

func findToolchains(dirs, env []string) []string {
	home := strings.Join(resolveAll([]string{Lookup(env, "HOME")}), "")
	var paths []string
	for _, name := range toolchainVariables {
		paths = append(paths, Lookup(env, name))
	}
	for _, dir := range dirs {
		paths = append(paths, installationOf(dir, dir, home))
		if dir == "/usr/bin" || dir == "/usr/sbin" {
			continue // These hold thousands of links, which stay within the system.
		}
		for _, program := range linkedPrograms(dir) {
			paths = append(paths, installationOf(filepath.Dir(program), program, home))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// linkedPrograms returns the executables that the links in a directory lead to.
func linkedPrograms(dir string) []string {
	entries, _ := os.ReadDir(dir) // A directory that cannot be listed offers no program.
	var links []string
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			links = append(links, filepath.Join(dir, entry.Name()))
		}
	}
	return slices.DeleteFunc(resolveAll(links), func(target string) bool {
		info, err := os.Stat(target)
		return err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0
	})
}

// installationOf returns the installation that a directory of programs belongs to, or else the fallback.
func installationOf(bin, fallback, home string) string {
	if project, _, found := strings.Cut(bin+"/", "/node_modules/"); found {
		return filepath.Join(project, "node_modules")
	}
	prefix := filepath.Dir(bin)
	if Within(home, prefix) || filepath.Base(prefix) == ".local" { // The user's own files lie beside these programs.
		return fallback
	}
	for _, mark := range installationMarks {
		if _, err := os.Stat(filepath.Join(prefix, mark)); err == nil {
			return prefix
		}
	}
	return fallback
}
