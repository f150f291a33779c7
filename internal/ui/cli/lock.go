package cli

import (
	"time"

	"github.com/piloop/piloop/internal/client/local"
)

// lock takes the local server's client lock, and makes sure that the server is running. With a cluster it does nothing.
//
// The lock lets one command at a time start or restart the server. A command that sends a Turn holds it until the Turn exists,
// so that no other command restarts the server in between. It covers only the server's start and short API requests:
// anything that waits for a person or a transfer goes through withoutLock.
func (c *connection) lock(purpose local.Purpose) error {
	if !c.isLocal() {
		return nil
	}
	if err := c.dir.Create(); err != nil {
		return err
	}
	notice := time.AfterFunc(slowStepDelay, func() {
		note(c.command, "Waiting for another piloop command, which is starting the server or sending a Turn.")
	})
	lock, err := c.dir.LockClients(c.command.Context())
	notice.Stop()
	if err != nil {
		return err
	}
	c.heldLock = lock
	if err := c.ensureServer(purpose); err != nil {
		c.unlock()
		return err
	}
	return nil
}

// unlock releases the client lock, if it is held.
func (c *connection) unlock() {
	if c.heldLock != nil {
		_ = c.heldLock.Close() // The end of the process releases it too.
		c.heldLock = nil
	}
}

// withoutLock releases the client lock for a step that may take long. If the step succeeds, it takes the lock again
// and reconnects, because the server may have been stopped or restarted meanwhile.
func (c *connection) withoutLock(step func() error) error {
	c.unlock()
	if err := step(); err != nil {
		return err
	}
	return c.lock(local.ToWork)
}

// ensureServer starts the local server unless it is running, and connects to it. The client lock must be held.
func (c *connection) ensureServer(purpose local.Purpose) error {
	info, started, err := local.Ensure(c.command.Context(), c.dir, purpose)
	if err != nil {
		return err
	}
	if started {
		note(c.command, "Started a server in the background. It exits when long idle, or on `piloop down`.")
	}
	c.info = info
	return c.loadKubeconfig()
}
