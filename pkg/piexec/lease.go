package piexec

import (
	"cmp"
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
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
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

	// here says that the owner is on this machine.
	here bool
}

// readLease returns nil if there is no lease. One that cannot be understood may be half written,
// and lasts as long as if it had been renewed then.
func readLease(path string) (*leaseRecord, error) {
	content, err := os.ReadFile(path)
	var record leaseRecord
	if err == nil && (json.Unmarshal(content, &record) != nil || record.ExpiresAt.IsZero()) {
		var info fs.FileInfo
		if info, err = os.Stat(path); err == nil {
			record = leaseRecord{OwnerID: "unreadable", ExpiresAt: info.ModTime().Add(leaseDuration)}
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &record, err
}

// readOwner knows this machine's leases by its name and, since a laptop's name changes with the
// network, by the owner that the lock's last holder has written into it.
func readOwner(files sessionFiles, host string) (*leaseRecord, error) {
	record, err := readLease(files.lease)
	if record != nil {
		lastHolder, _ := os.ReadFile(files.lock) // There may never have been one.
		record.here = record.Host == host || len(lastHolder) > 0 && string(lastHolder) == record.OwnerID
	}
	return record, err
}

func (r *leaseRecord) String() string {
	return fmt.Sprintf("%q (pid %d on %q)", r.OwnerID, r.PID, r.Host)
}

// locks reports whether the file lock speaks for the owner. It then lives whatever the clock says,
// as after a laptop's sleep, and is dead the moment that the lock is free.
func (r *leaseRecord) locks() bool {
	return r != nil && r.here && strings.HasPrefix(r.OwnerID, ownerPrefix)
}

// foreignAndLive judges every other owner, by its expiry.
func (r *leaseRecord) foreignAndLive() bool {
	return r != nil && !r.locks() && time.Now().Before(r.ExpiresAt) && (!r.here || r.PID <= 0 || processExists(r.PID))
}

func errBusy(owner *leaseRecord) *engine.Error {
	who := "another process"
	if owner != nil {
		who = owner.String()
	}
	return engine.Errorf(reason.SessionBusy, "The conversation is leased to %s. Work goes on when that owner lets go or its lease expires.", who)
}

// lockLease returns the file lock, and the lease that a dead owner left, once nobody else is using
// the conversation. If somebody is, it changes nothing.
func lockLease(files sessionFiles, host string) (lock *os.File, stale *leaseRecord, err error) {
	if stale, err = readOwner(files, host); err != nil {
		return nil, nil, err
	}
	if stale.foreignAndLive() {
		return nil, nil, errBusy(stale)
	}
	if lock, err = os.OpenFile(files.lock, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, nil, err
	}
	if locked, err := tryLock(lock); !locked {
		_ = lock.Close()
		return nil, nil, cmp.Or[error](err, errBusy(stale))
	}

	// Only what is read under the lock counts.
	if stale, err = readOwner(files, host); err == nil && stale.foreignAndLive() {
		err = errBusy(stale)
	} else if stale.locks() {
		// A supervisor that was itself killed has freed the lock without ending its tree.
		if left, sweepErr := sandbox.Sweep(stale.OwnerID); len(left) > 0 || sweepErr != nil {
			err = cmp.Or[error](sweepErr, errBusy(stale))
		}
	}
	if err != nil {
		_ = unlock(lock)
		return nil, nil, err
	}
	return lock, stale, nil
}

// lease is this process's hold on a conversation.
type lease struct {
	leaseRecord
	path string
	lock *os.File
	// recovered is the lease that this one replaced.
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

	// A link fails if a runtime that knows nothing of the lock has just taken the lease.
	draft, publish := files.lease+draftSuffix, os.Link
	if stale != nil {
		publish = os.Rename
	}
	defer os.Remove(draft)
	_, err = lock.WriteAt([]byte(l.OwnerID), 0) // All owners' ids have the same length.
	if err = errors.Join(err, writeJSON(draft, l.leaseRecord)); err == nil {
		err = publish(draft, files.lease)
	}
	if errors.Is(err, fs.ErrExist) {
		err = errBusy(nil)
	}
	if err != nil {
		_ = unlock(lock)
		return nil, err
	}
	return l, nil
}

var errLeaseLost = engine.Errorf(reason.LeaseLost,
	"The lease beside the conversation was taken or removed, so Pi was stopped. Find out what else uses the data directory, then send another Turn.")

// renew extends the owner's lease if that is due. It writes in place and at the same length, so it
// needs no free space and cannot overwrite a lease that has replaced this one.
func renew(path, owner string) error {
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
	if json.Unmarshal(content, &record) != nil || record.OwnerID != owner {
		return errLeaseLost
	}
	now := time.Now().UTC().Truncate(time.Second)
	if now.Sub(record.HeartbeatAt).Abs() < renewInterval {
		return nil
	}
	record.HeartbeatAt, record.ExpiresAt = now, now.Add(leaseDuration)
	renewed, err := json.Marshal(record)
	if err == nil {
		_, err = file.WriteAt(fmt.Appendf(nil, "%-*s", len(content), renewed), 0)
	}
	return err
}

// release leaves a lease alone that has become someone else's.
func (l *lease) release() error {
	current, err := readLease(l.path)
	if current != nil && current.OwnerID == l.OwnerID {
		err = os.Remove(l.path)
	}
	return errors.Join(err, unlock(l.lock))
}
