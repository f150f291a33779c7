package turn

import (
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/outcome"
)

// importPatches puts patches of a child's changes among the parent's files, describes them in the result, and returns their
// paths. It tries even for a parent that is ending, so that the parent's next Turn need not have the work done again.
func (r *Run) importPatches(child *Run, result *subagent.Result) (paths []string) {
	ctx, cancel := await.WithGrace(r.ctx, snapshotGrace)
	defer cancel()
	var warnings []string
	files := r.services.Workspaces.Workspace(child.SessionID(), child.Plan.WorkspaceConfig)
	files.Warn = func(text string) { warnings = append(warnings, "Note: "+text+".") }
	patches, err := files.ExportPatches(ctx, r.workspace, child.Key.Name)

	var commands []string
	changedFiles := 0
	for _, patch := range patches {
		paths = append(paths, patch.Path)
		commands = append(commands, patch.Command())
		changedFiles += patch.Files
	}
	if changedFiles > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf(
			"Its changes to %d file(s) are not applied. To apply them, run in the working directory: %s",
			changedFiles, strings.Join(commands, " && ")))
	} else if err == nil {
		result.Notes = append(result.Notes, "It has left no change in the files.")
	}
	result.Notes = append(result.Notes, warnings...)
	if err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("Note: not all of its changes could be made into a patch: %v.", err))
		if result.Outcome.Succeeded() {
			result.Outcome = outcome.Outcome{Reason: reason.StorageFailed, Message: "Its changes could not be handed back."}
		}
	}
	result.Notes = append(result.Notes, "Its commits, what git ignores and a top-level AGENTS.md stay in the copy of session/"+
		child.Key.Name+", from which the user can fetch them.")
	return paths
}
