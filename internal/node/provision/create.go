package provision

import (
	"context"
	"errors"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

// maxLeaseDelay is how soon a fork notices that another owner has let go of its source.
const maxLeaseDelay = time.Second

// createOnWatchedDisk is create, which is stopped if it fills the disk.
func (p *Provisioner) createOnWatchedDisk(ctx context.Context, request Request, progress func(step error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	endWatch := p.Disk.Watch(request.SessionID, stop)
	err := p.create(ctx, request, progress)
	endWatch()
	if cause := context.Cause(ctx); err != nil && problem.Is(cause, reason.DiskFull) {
		return cause
	}
	return err
}

// create makes the work directory. It passes each long step to progress, as the problem to show meanwhile.
func (p *Provisioner) create(ctx context.Context, request Request, progress func(step error)) error {
	switch {
	case request.Fork != nil:
		return p.createFork(ctx, request)
	case request.Child != nil:
		return p.createForChild(ctx, request)
	}
	files := p.Workspaces.Workspace(request.SessionID, request.WorkspaceConfig)
	err := files.Provision(ctx, request.Contents, func(step string) { progress(problem.New(reason.WorkspacePending, "%s.", step)) })
	if err == nil || request.Contents.Empty() { // Only the disk can keep an empty directory from being made.
		return err
	}
	cause := redact.New(request.WorkspaceConfig.Secrets...).String(err.Error())
	return problem.New(reason.WorkspaceFailed, "The workspace could not be prepared, and that is retried. %s", cause)
}

func (p *Provisioner) createForChild(ctx context.Context, request Request) error {
	child := request.Child
	files := p.Workspaces.Workspace(request.SessionID, child.WorkspaceConfig)
	if child.Files != v1alpha1.FilesCopy {
		return files.ProvisionShared(workspace.Shared{Owner: child.ParentSessionID, ReadOnly: child.Files == v1alpha1.FilesRead})
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	await.Link(child.Context, ctx, cancel)
	if err := files.ProvisionCopy(ctx, child.ParentSessionID); err != nil {
		return problem.New(reason.WorkspaceFailed, "The parent's work directory could not be copied: %v.", err)
	}
	return nil
}

func (p *Provisioner) createFork(ctx context.Context, request Request) (err error) {
	await.Retry(ctx, maxLeaseDelay, func() bool {
		err = p.copySource(ctx, request)
		return !problem.Is(err, reason.SessionBusy)
	})
	return err
}

// copySource waits until the fork's source is idle, and copies its conversation and its files.
func (p *Provisioner) copySource(ctx context.Context, request Request) error {
	source := request.Fork.SourceID
	err := p.Sessions.BeginCopy(ctx, source)
	if errors.Is(err, session.ErrDeleted) {
		return problem.New(reason.SessionNotFound, "Session %q, which this one is to be forked from, was deleted.",
			request.Fork.SourceKey.Name)
	}
	if err != nil {
		return err
	}
	defer p.Sessions.ReturnToIdle(source)
	p.Standbys.Remove(source)

	files := p.Workspaces.Workspace(request.SessionID, workspace.Config{})
	fork := engine.Fork{Session: request.SessionID, WorkDir: files.Dir(), Source: source, TurnUID: request.Fork.TurnUID}
	if err := request.Engine.Fork(ctx, fork, func() error { return files.CopyFrom(ctx, source) }); err != nil {
		return err
	}
	p.Workspaces.NoteLogged(request.SessionID)
	return files.CompleteCopy(source)
}
