package confine

import (
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

const (
	readAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileAccess are the rights that apply to anything but a directory.
	fileAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSResolveUnix
)

// partlyOpen are directories that every process gets with limited rights.
var partlyOpen = map[string]landlock.AccessFSSet{
	// Named semaphores live here. They work without the right to list the names of others.
	"/dev/shm": ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg | ll.AccessFSRemoveFile,
	// Its files are granted one by one, except for the credentials. Their names are no secret.
	"/etc": ll.AccessFSReadDir,
}

func kernelABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return abi
}

// newRuleset allows the paths, and the partlyOpen directories that hold none of the private paths. It leaves the
// network alone, which the agent needs for its model and its packages.
func newRuleset(abi int, paths Paths, private []string) (*os.File, error) {
	handled := landlock.AccessFSSet(ll.AccessFSTruncate - 1) // These are all the rights of version 2.
	var scoped landlock.ScopedSet
	if abi >= filesABI {
		handled |= ll.AccessFSTruncate
	}
	if abi >= scopesABI {
		scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	if abi >= unixSocketsABI {
		handled |= ll.AccessFSResolveUnix
	}

	var rules []landlock.Rule
	allow := func(access landlock.AccessFSSet, paths ...string) {
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil {
				continue
			}
			rights := access & handled
			if !info.IsDir() {
				rights &= fileAccess
			}
			rules = append(rules, landlock.PathAccess(rights, path).IgnoreIfMissing())
		}
	}
	allow(readAccess, paths.Read...)
	allow(handled&^(ll.AccessFSMakeChar|ll.AccessFSMakeBlock), paths.Write...)
	for dir, access := range partlyOpen {
		if !holdsAny(dir, private) {
			allow(access, dir)
		}
	}

	fd, _, err := landlock.Config{HandledAccessFS: handled, Scoped: scoped}.NewRulesetFD(rules...)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "landlock"), nil
}
