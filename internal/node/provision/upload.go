package provision

import (
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/problem"
)

// UploadTimeout is how long after a Session's creation its uploads have to begin. The Session then shows a failure, and its time
// to live begins to count. An upload that comes later is still taken.
const UploadTimeout = 10 * time.Minute

// checkUploads returns a problem until each repository that the client sends has arrived.
func (p *Provisioner) checkUploads(request Request) error {
	// Read this first. An upload that ends in between would otherwise count as neither under way nor done.
	uploading := p.Sessions.Snapshot(request.SessionID).Uploading
	files := p.Workspaces.Workspace(request.SessionID, request.WorkspaceConfig)
	for _, repository := range request.Contents.Repositories {
		if !repository.Upload || files.Uploaded(repository.Name) {
			continue
		}
		timeLeft := UploadTimeout - p.Clock.Since(request.Created)
		if timeLeft <= 0 && !uploading {
			return problem.New(reason.WorkspaceFailed,
				"Repository %q was not uploaded within %d minutes. Delete the Session, and repeat the piloop run that created it.",
				repository.Name, int(UploadTimeout.Minutes()))
		}
		if timeLeft > 0 {
			p.Changes.Publish(change.Change{Session: request.Key, Delay: timeLeft})
		}
		return problem.New(reason.WorkspacePending,
			"Repository %q has yet to be uploaded. If the piloop run that sends it has ended, delete the Session.", repository.Name)
	}
	return nil
}
