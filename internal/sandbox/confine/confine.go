// Package confine says what a process tree on this machine may reach, and builds the Landlock
// ruleset that holds it to that.
package confine

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/piloop/piloop/internal/storage/stamp"
)

// ABIVariable caps the version of Landlock that is used, to show how an older kernel behaves.
const ABIVariable = "PILOOP_LANDLOCK_ABI"

// Paths are files and directories, with all that is below them.
type Paths struct{ Read, Write []string }

// With returns the union.
func (p Paths) With(other Paths) Paths {
	return Paths{slices.Concat(p.Read, other.Read), slices.Concat(p.Write, other.Write)}
}

// Protection is one thing that confinement keeps a tree from doing.
type Protection struct {
	Name string
	// Without says what the agent can do where the protection is missing.
	Without string
	// Needs says where it is available.
	Needs string
	// minABI is the version of Landlock that brings it.
	minABI int
	Active bool
}

// Files is the protection without which no Turn runs by default.
const Files = "files"

const (
	// Version 1 forbids moving a file between directories, which ordinary work needs.
	usableABI = 2
	// Before version 3, any file can be truncated.
	filesABI = 3
)

var protections = []Protection{
	{Name: Files, minABI: filesABI, Needs: "Linux 6.2 or later with Landlock", Without: "read, change or empty files outside its workspace"},
	{Name: "processes", minABI: usableABI, Needs: "Linux 5.19 or later with Landlock", Without: "read the memory and environment of other processes"},
	{Name: "capabilities", minABI: 0, Needs: "Linux", Without: "use the privileges of the node agent"},
	{Name: "signals", minABI: 6, Needs: "Linux 6.12 or later with Landlock", Without: "signal the node agent and other processes of its user"},
	{Name: "abstract-sockets", minABI: 6, Needs: "Linux 6.12 or later with Landlock", Without: "connect to abstract Unix sockets, such as an X server's"},
	{Name: "unix-sockets", minABI: 9, Needs: "a Linux with version 9 of Landlock", Without: "connect to Unix sockets that its user can, such as Docker's or an SSH agent's"},
}

// Host is this machine, as a place to confine things.
type Host struct {
	environ []string
	dataDir string
	// abi is the version of Landlock: 0 on a Linux without it, and -1 on other systems.
	abi        int
	toolchains toolchains
}

// NewHost returns the Host of a node agent with this environment and data directory.
func NewHost(environ []string, dataDir string) *Host {
	host := &Host{environ: environ, dataDir: dataDir, abi: kernelABI()}
	if limit, err := strconv.Atoi(Lookup(environ, ABIVariable)); err == nil {
		host.abi = min(host.abi, max(limit, 0))
	}
	return host
}

// Protections reports each protection separately.
func (h *Host) Protections() []Protection {
	all := slices.Clone(protections)
	for i := range all {
		all[i].Active = h.abi >= all[i].minABI
	}
	return all
}

// ConfinesFiles reports whether the protection Files is active.
func (h *Host) ConfinesFiles() bool { return h.abi >= filesABI }

var system = Paths{
	Read: []string{
		"/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/etc", "/proc", "/sys", "/nix/store", "/snap",
		"/etc/resolv.conf", // It is often a link out of /etc.
	},
	Write: []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"},
}

// credentials lie within the system's directories, and a node agent that runs as root owns them.
var credentials = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/etc/kubernetes", "/etc/rancher",
	"/run/secrets", "/var/run/secrets",
}

// Ruleset returns what a tree must be started under, or nil where the kernel has nothing to offer.
// The tree gets the system, the toolchains and what the administrator has granted, but never the
// data directory or a credential that way. Its own paths it gets as they are.
func (h *Host) Ruleset(own, granted Paths) (*os.File, error) {
	if h.abi < usableABI {
		return nil, nil
	}
	secret := resolveAll(slices.Concat([]string{h.dataDir}, credentials, filepath.SplitList(Lookup(h.environ, "KUBECONFIG"))))
	secret = slices.DeleteFunc(secret, unreadable)
	// The home is a hole in a system directory that holds it. A toolchain within it stays readable.
	home := slices.DeleteFunc(resolveAll([]string{Lookup(h.environ, "HOME")}), func(path string) bool { return path == "/" })
	holes := slices.Concat(home, secret)
	whole := func(dir string) bool {
		return !Within(h.dataDir, dir) && !slices.ContainsFunc(home, func(path string) bool { return Within(path, dir) })
	}
	return newRuleset(h.abi, own.With(Paths{
		Read: slices.Concat(around(system.Read, holes, holes), around(h.toolchains.of(h.environ), holes, secret),
			around(granted.Read, secret, secret)),
		Write: slices.Concat(system.Write, around(granted.Write, secret, secret)),
	}), whole)
}

// Stamp differs whenever Ruleset would return other rules. A rule is for a file and not for its path,
// so that includes a file of the system's that has been replaced, as a change of network does to one.
func (h *Host) Stamp(own, granted Paths) string {
	all := own.With(granted)
	return fmt.Sprintf("%q", []any{
		all, stamp.Identity(slices.Concat(all.Read, all.Write, system.Read)...), stamp.Content("/etc"), stamp.Content(pathDirs(h.environ)...),
	})
}

// unreadable paths need no protection, and going around them would keep their parent from being listed.
func unreadable(path string) bool {
	file, err := os.Open(path)
	if err == nil {
		_ = file.Close()
	}
	return err != nil
}

// around returns paths that cover the roots but for the holes, since Landlock can only allow.
// A root that lies within one of the sealed paths is dropped.
func around(roots, holes, sealed []string) []string {
	return aroundResolved(resolveAll(roots), holes, sealed)
}

func aroundResolved(roots, holes, sealed []string) (paths []string) {
	for _, root := range roots {
		switch {
		case slices.Contains(holes, root) || slices.ContainsFunc(sealed, func(seal string) bool { return Within(root, seal) }):
		case !slices.ContainsFunc(holes, func(hole string) bool { return Within(hole, root) }):
			paths = append(paths, root)
		default:
			entries, _ := os.ReadDir(root) // What cannot be listed is not granted.
			var children []string
			for _, entry := range entries {
				if entry.Type()&fs.ModeSymlink == 0 { // A rule would apply to its target.
					children = append(children, filepath.Join(root, entry.Name()))
				}
			}
			paths = append(paths, aroundResolved(children, holes, sealed)...)
		}
	}
	return paths
}

// resolveAll leaves out what is relative or does not exist.
func resolveAll(paths []string) (resolved []string) {
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			resolved = append(resolved, target)
		}
	}
	return resolved
}

// Within reports whether the path is the directory or lies below it. Both must be clean.
func Within(path, dir string) bool {
	const separator = string(filepath.Separator)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, separator)+separator)
}

// HostPath resolves a path that a Session or an Agent names, and reports whether it lies under one
// of the roots and outside the data directory.
func (h *Host) HostPath(path string, roots []string) (resolved string, allowed bool) {
	found := resolveAll([]string{path})
	if len(found) == 0 || Within(found[0], h.dataDir) {
		return "", false
	}
	return found[0], slices.ContainsFunc(resolveAll(roots), func(root string) bool { return Within(found[0], root) })
}
