package confine

import (
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

const (
	readAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileAccess is all that applies to something other than a directory.
	fileAccess = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSResolveUnix
)

var partlyOpen = map[string]landlock.AccessFSSet{
	// Named semaphores live here. They work without the right to list the names of others.
	"/dev/shm": ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg | ll.AccessFSRemoveFile,
	// Its files are granted one by one, around the credentials, whose names are no secret.
	"/etc": ll.AccessFSReadDir,
}

func kernelABI() int {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return abi
}

// newRuleset leaves the network alone: the agent needs it, for its model and its packages.
func newRuleset(abi int, paths Paths, holdsNothingPrivate func(dir string) bool) (*os.File, error) {
	handled, scoped := landlock.AccessFSSet(ll.AccessFSTruncate-1), landlock.ScopedSet(0)
	if abi >= filesABI {
		handled |= ll.AccessFSTruncate
	}
	if abi >= 6 {
		scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	if abi >= 9 {
		handled |= ll.AccessFSResolveUnix
	}

	var rules []landlock.Rule
	allow := func(access landlock.AccessFSSet, paths ...string) {
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				rules = append(rules, landlock.PathAccess(access&handled, path).IgnoreIfMissing())
			} else if err == nil {
				rules = append(rules, landlock.PathAccess(access&handled&fileAccess, path).IgnoreIfMissing())
			}
		}
	}
	allow(readAccess, paths.Read...)
	allow(handled&^(ll.AccessFSMakeChar|ll.AccessFSMakeBlock), paths.Write...)
	for dir, access := range partlyOpen {
		if holdsNothingPrivate(dir) {
			allow(access, dir)
		}
	}

	fd, _, err := landlock.Config{HandledAccessFS: handled, Scoped: scoped}.NewRulesetFD(rules...)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "landlock"), nil
}
