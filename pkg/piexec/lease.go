package piexec

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
)

const (
	leaseDuration = 30 * time.Second
	renewInterval = 10 * time.Second

	// ownerPrefix marks an owner that holds the file lock for as long as it or its tree lives.
	ownerPrefix = "piloop-"
)

// leaseRecord is the content of a lease file. Other runtimes read and write it too.
type leaseRecord struct {
	Version     int       `json:"version"`
	OwnerID     string    `json:"ownerId"`
	PID         int       `json:"pid"`
	Host        string    `json:"host"`
	AcquiredAt  time.Time `json:"acquiredAt"`
	HeartbeatAt time.Time `json:"heartbeatAt"`
	ExpiresAt   time.Time `json:"expiresAt"`

	// local says that the owner is on this machine.
	local bool
}

// readLease returns nil if there is no lease. A lease that cannot be parsed may be half written, so it counts as
// renewed at the time when it was last modified.
func readLease(path string) (*leaseRecord, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, ignoreNotExist(err)
	}
	var record leaseRecord
	if json.Unmarshal(content, &record) == nil && !record.ExpiresAt.IsZero() {
		return &record, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, ignoreNotExist(err)
	}
	return &leaseRecord{OwnerID: "unreadable", ExpiresAt: info.ModTime().Add(leaseDuration)}, nil
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// readOwner is readLease, and also works out whether the owner is on this machine. A laptop's host name changes with
// the network, so the owner id that the last holder has written into the lock file counts too.
func readOwner(files sessionFiles, host string) (*leaseRecord, error) {
	record, err := readLease(files.lease)
	if err != nil || record == nil {
		return nil, err
	}
	lastHolder, _ := os.ReadFile(files.lock) // The lock may never have been held.
	record.local = record.Host == host || len(lastHolder) > 0 && string(lastHolder) == record.OwnerID
	return record, nil
}

func (r *leaseRecord) String() string {
	return fmt.Sprintf("%q (pid %d on %q)", r.OwnerID, r.PID, r.Host)
}

// usesLock reports whether the owner is a piloop on this machine. Such an owner is alive exactly as long as the file
// lock is held, whatever the clock says after a laptop's sleep.
func (r *leaseRecord) usesLock() bool {
	return r != nil && r.local && strings.HasPrefix(r.OwnerID, ownerPrefix)
}

// foreignAndLive reports whether any other owner is alive: its lease has not expired and, on this machine, its
// process exists.
func (r *leaseRecord) foreignAndLive() bool {
	if r == nil || r.usesLock() || !time.Now().Before(r.ExpiresAt) {
		return false
	}
	return !r.local || r.PID <= 0 || processExists(r.PID)
}

func errBusy(owner *leaseRecord) error {
	who := "another process"
	if owner != nil {
		who = owner.String()
	}
	return problem.New(reason.SessionBusy,
		"The conversation is leased to %s. Work goes on when that owner lets go or its lease expires.", who)
}

// lockLease takes the file lock, and also returns the lease that a dead owner has left. If somebody is using the
// conversation, it changes nothing and returns a problem.
func lockLease(files sessionFiles, host string) (*os.File, *leaseRecord, error) {
	owner, err := readOwner(files, host)
	if err != nil {
		return nil, nil, err
	}
	if owner.foreignAndLive() {
		return nil, nil, errBusy(owner)
	}
	lock, err := os.OpenFile(files.lock, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, nil, err
	}
	locked, err := tryLock(lock)
	if err == nil && !locked {
		err = errBusy(owner)
	}
	if err != nil {
		_ = lock.Close()
		return nil, nil, err
	}
	stale, err := readStaleOwner(files, host) // Only what is read under the lock counts.
	if err != nil {
		unlock(lock)
		return nil, nil, err
	}
	return lock, stale, nil
}

// readStaleOwner returns a problem unless the lease is absent or its owner is dead. The caller holds the file lock.
func readStaleOwner(files sessionFiles, host string) (*leaseRecord, error) {
	owner, err := readOwner(files, host)
	if err != nil {
		return nil, err
	}
	if owner.foreignAndLive() {
		return nil, errBusy(owner)
	}
	if !owner.usesLock() {
		return owner, nil
	}
	// A supervisor that was itself killed has freed the lock without ending its processes.
	left, err := sandbox.Sweep(owner.OwnerID)
	if err != nil {
		return nil, err
	}
	if len(left) > 0 {
		return nil, errBusy(owner)
	}
	return owner, nil
}

// lease is a lease that this process owns.
type lease struct {
	leaseRecord
	path string
	lock *os.File
	// recovered is the dead owner's lease that this lease has replaced, if there was one.
	recovered *leaseRecord
}

func acquireLease(files sessionFiles, host string) (*lease, error) {
	lock, stale, err := lockLease(files, host)
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC().Truncate(time.Second)
	l := &lease{path: files.lease, lock: lock, recovered: stale, leaseRecord: leaseRecord{
		Version: 1, OwnerID: ownerPrefix + rand.Text(), PID: os.Getpid(), Host: host,
		AcquiredAt: now, HeartbeatAt: now, ExpiresAt: now.Add(leaseDuration),
	}}
	if err := l.publish(); err != nil {
		unlock(lock)
		return nil, err
	}
	return l, nil
}

func (l *lease) publish() error {
	if _, err := l.lock.WriteAt([]byte(l.OwnerID), 0); err != nil { // All owners' ids have the same length.
		return err
	}
	draft := l.path + draftSuffix
	defer os.Remove(draft)
	if err := writeJSON(draft, l.leaseRecord); err != nil {
		return err
	}
	if l.recovered != nil {
		return os.Rename(draft, l.path)
	}
	// Unlike a rename, a link fails if a runtime that knows nothing of the lock has just taken the lease.
	err := os.Link(draft, l.path)
	if errors.Is(err, fs.ErrExist) {
		return errBusy(nil)
	}
	return err
}

var errLeaseLost = problem.New(reason.LeaseLost,
	"The lease beside the conversation was taken or removed, so Pi was stopped. "+
		"Find out what else uses the data directory, then send another Turn.")

func (l *lease) renew() error { return renewLease(l.path, l.OwnerID) }

// renewLease extends the owner's lease if that is due. It writes in place and at the same length, so it needs no free
// space and cannot overwrite a lease that has replaced the owner's.
func renewLease(path, ownerID string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return errLeaseLost
	}
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	var record leaseRecord
	if json.Unmarshal(content, &record) != nil || record.OwnerID != ownerID {
		return errLeaseLost
	}
	now := time.Now().UTC().Truncate(time.Second)
	if now.Sub(record.HeartbeatAt).Abs() < renewInterval {
		return nil
	}
	record.HeartbeatAt = now
	record.ExpiresAt = now.Add(leaseDuration)
	renewed, err := json.Marshal(record)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(fmt.Appendf(nil, "%-*s", len(content), renewed), 0)
	return err
}

// release removes the lease, unless it has become someone else's, and frees the lock.
func (l *lease) release() error {
	defer unlock(l.lock)
	current, err := readLease(l.path)
	if err != nil || current == nil || current.OwnerID != l.OwnerID {
		return err
	}
	return os.Remove(l.path)
}
