package node

import "context"

// CloseIfIdle keeps any further work from beginning, unless some is in progress or about to begin. It reports whether it has.
func (n *Node) CloseIfIdle() bool { return n.slots.Len() == 0 && n.sessions.CloseIfIdle() }

// Draining ends when Drain is called.
func (n *Node) Draining() context.Context { return n.draining }

// Drain starts nothing new, and returns when no Turn runs or when the context ends.
func (n *Node) Drain(ctx context.Context) {
	n.sessions.Drain()
	n.services.Standbys.Close()
	n.beginDrain()
	n.sessions.AwaitNoTurns(ctx)
}

// Close interrupts all work, and waits for it to end. Snapshots can still be read afterwards.
func (n *Node) Close() {
	n.services.Standbys.Close()
	n.sessions.Stop()
	n.services.Standbys.Wait()
	n.background.Wait()
	_ = n.services.Relay.Close() // No token is valid any more.
}
