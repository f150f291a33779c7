package supervisor

import (
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

func adoptDescendants() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Setpgid: true}, nil
}

// spawn has nothing to confine the child with.
func spawn(launch Launch, input *os.File, attributes *syscall.SysProcAttr) (int, error) {
	return forkExec(launch, input, attributes)
}

// tree is a best effort on macOS, where orphans go to launchd. It holds each process that carries
// the mark or was once seen below a marked process. A process that drops the mark and is orphaned between two
// scans escapes.
type tree struct {
	mu sync.Mutex
	// member remembers whether each process belongs to the tree, since reading environments is slow.
	member map[proctable.ID]bool
}

func watchTree(<-chan struct{}) *tree {
	t := &tree{}
	go func() {
		for range time.Tick(maxScanDelay) {
			t.members()
		}
	}()
	return t
}

func (t *tree) members() []proctable.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	scanned := map[proctable.ID]bool{}
	family, err := proctable.Family(func(p proctable.Process) bool {
		member, known := t.member[p.ID]
		if !known {
			member = p.PID != os.Getpid() && (p.Parent == os.Getpid() || p.Marked(os.Getenv(proctable.MarkVariable)))
		}
		scanned[p.ID] = member
		return member
	})
	for _, process := range family {
		scanned[process.ID] = true
	}
	if err == nil {
		t.member = scanned
	}
	return family
}

func (t *tree) goneWithin(wait time.Duration) bool {
	time.Sleep(wait)
	return len(t.members()) == 0
}
