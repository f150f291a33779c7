package provision

import (
	"crypto/sha256"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// Request says what a Session's work directory is made from: a fork's source, a child's parent, or else Contents.
type Request struct {
	Key       types.NamespacedName
	SessionID string
	Created   time.Time
	Engine    engine.Engine

	Contents        workspace.Contents
	WorkspaceConfig workspace.Config
	Fork            *Fork
	Child           *turn.Child
}

// Fork names the Session that another is copied from.
type Fork struct {
	SourceKey types.NamespacedName
	SourceID  string
	// TurnUID is the last Turn to keep. Empty means the last up to which the source is intact.
	TurnUID string
}

// revision differs for a Request that may succeed where an earlier one has failed, so that a correction is tried at once.
func (r Request) revision() string {
	digest := sha256.Sum256(fmt.Append(nil, r.Contents, r.WorkspaceConfig.Env, r.WorkspaceConfig.Granted, r.WorkspaceConfig.HostRoots))
	return string(digest[:])
}

// backoff spaces out the attempts after a failure.
func (r Request) backoff() wait.Backoff {
	copies := r.Fork != nil || r.Child != nil && r.Child.Files == v1alpha1.FilesCopy
	if !copies && r.Contents.Empty() {
		// Making a directory costs nothing, and fails only on a bad disk. That fails Turns, so a repair has to count at once.
		return wait.Backoff{Duration: time.Second}
	}
	return wait.Backoff{Duration: 2 * time.Second, Factor: 2, Cap: 5 * time.Minute, Steps: math.MaxInt}
}

// pending is what the Session shows when an attempt begins.
func (r Request) pending() error {
	if r.Fork != nil {
		return problem.New(reason.ForkPending,
			"The Session is being copied from Session %q. That waits until its source is idle.", r.Fork.SourceKey.Name)
	}
	return problem.New(reason.WorkspacePending, "The workspace is being prepared.")
}
