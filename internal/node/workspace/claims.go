package workspace

import (
	"os"
	"path/filepath"
)

// The files in this directory are a second witness of a Session's Turns, beside the event log. After a restore, they tell a log
// that has lost Turns from one that never had them. They are not synced: losing one only errs on the side of not running a Turn.
const (
	claimsDir = "claims"
	// loggedFile exists once the log has a Turn or a conversation of the Session.
	loggedFile = "logged"
)

func (s *Store) claimPath(session, name string) string {
	return s.Workspace(session, Config{}).private(claimsDir, name)
}

// NoteUnclaimed records that a Turn is about to be claimed.
func (s *Store) NoteUnclaimed(session, turnUID string) error {
	return touch(s.claimPath(session, turnUID))
}

// IsUnclaimed reports whether the Turn has been noted as unclaimed, and not as claimed since.
func (s *Store) IsUnclaimed(session, turnUID string) bool {
	return exists(s.claimPath(session, turnUID))
}

// NoteClaimed records that a Turn has been claimed. It ignores a failure, because the log has the claim.
func (s *Store) NoteClaimed(session, turnUID string) {
	if os.Rename(s.claimPath(session, turnUID), s.claimPath(session, loggedFile)) != nil {
		s.NoteLogged(session)
	}
}

// NoteLogged records that the log has a Turn or a conversation of the Session. If that fails, the next node agent makes up for it.
func (s *Store) NoteLogged(session string) { _ = touch(s.claimPath(session, loggedFile)) }

// WasLogged reports whether the log once had a Turn or a conversation of the Session.
func (s *Store) WasLogged(session string) bool { return exists(s.claimPath(session, loggedFile)) }

func touch(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
