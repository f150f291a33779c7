// Package confine knows what this machine offers a sandboxed process, and builds the Landlock ruleset that keeps the
// process from everything else.
package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/piloop/piloop/internal/storage/stamp"
)

// ABIVariable caps the version of Landlock that is used, to show how an older kernel behaves.
const ABIVariable = "PILOOP_LANDLOCK_ABI"

var system = Paths{
	Read: []string{
		"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/etc", "/proc", "/sys", "/nix/store", "/snap",
		"/etc/resolv.conf", // It is often a link out of /etc.
	},
	Write: []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"},
}

// systemCredentials lie within the system's directories, and a node agent that runs as root could read them.
var systemCredentials = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private",
	"/etc/kubernetes", "/etc/rancher", "/run/secrets", "/var/run/secrets",
}

// Host describes this machine. It is plain data. The zero Host cannot confine files.
type Host struct {
	// env is the part of the node agent's environment that processes inherit.
	env         []string
	dataDir     string
	kubeconfigs []string
	// abi is the version of Landlock: 0 on a Linux without it, and -1 on other systems.
	abi int
}

// NewHost returns the Host of a node agent with this environment and data directory.
func NewHost(environ []string, dataDir string) Host {
	host := Host{
		env:         Inherited(environ),
		dataDir:     dataDir,
		kubeconfigs: filepath.SplitList(Lookup(environ, "KUBECONFIG")),
		abi:         kernelABI(),
	}
	if limit, err := strconv.Atoi(Lookup(environ, ABIVariable)); err == nil {
		host.abi = min(host.abi, max(limit, 0))
	}
	return host
}

// Environment returns the variables that a process on this host inherits.
func (h Host) Environment() []string { return slices.Clone(h.env) }

// Ruleset returns the Landlock ruleset for a process, or nil if the kernel has no usable Landlock.
//
// The process gets its own paths as they are. It also gets the system, the toolchains and the granted paths, except for
// the data directory and any credentials within them.
func (h Host) Ruleset(own, granted Paths) (*os.File, error) {
	if h.abi < usableABI {
		return nil, nil
	}
	secrets := resolveAll(slices.Concat([]string{h.dataDir}, systemCredentials, h.kubeconfigs))
	secrets = slices.DeleteFunc(secrets, unreadable)
	home := slices.DeleteFunc(resolveAll([]string{Lookup(h.env, "HOME")}), func(path string) bool { return path == "/" })
	private := slices.Concat(home, secrets)

	// A system directory that holds the home does not make it readable, but a toolchain within the home is readable.
	shared := Paths{
		Read: slices.Concat(
			excluding(system.Read, private, private),
			excluding(toolchains(h.env), private, secrets),
			excluding(granted.Read, secrets, secrets),
		),
		Write: slices.Concat(system.Write, excluding(granted.Write, secrets, secrets)),
	}
	return newRuleset(h.abi, own.With(shared), append(home, h.dataDir))
}

// unreadable secrets need no protection, and excluding them would keep their directory from being listed.
func unreadable(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	_ = file.Close()
	return false
}

// Stamp changes whenever Ruleset would give the same paths different rules. A rule applies to a file and not to its
// path, so it changes when a file is replaced, as /etc/resolv.conf is when the network changes.
func (h Host) Stamp(paths Paths) string {
	return fmt.Sprintf("%q", []string{
		stamp.Identity(slices.Concat(paths.Read, paths.Write, system.Read)...),
		stamp.Content("/etc"),
		stamp.Content(pathDirs(h.env)...),
	})
}

// HostPath resolves a path that a Session or an Agent names, and reports whether it lies under one of the roots and
// outside the data directory.
func (h Host) HostPath(path string, roots []string) (resolved string, allowed bool) {
	found := resolveAll([]string{path})
	if len(found) == 0 || Within(found[0], h.dataDir) {
		return "", false
	}
	return found[0], withinAny(found[0], resolveAll(roots))
}
