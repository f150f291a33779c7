package events

import (
	"context"
	"io"
	"iter"
)

// Subscription follows a Session: first what is stored, then what happens, with no gap in seq and
// no repeat. A subscriber that falls behind loses only previews. It then loses the rest of that preview too,
// so the deltas that it gets always make up the beginning of their message.
type Subscription struct {
	log   *Log
	inbox *inbox
	query Query
	// previewing says that every delta of the latest preview has been passed on.
	previewing bool
}

// Subscribe starts to follow what the query selects. The caller must close the subscription.
func (l *Log) Subscribe(query Query) *Subscription {
	return &Subscription{log: l, inbox: l.hub.subscribe(query.Session), query: query}
}

// Close ends the subscription.
func (s *Subscription) Close() { s.log.hub.unsubscribe(s.query.Session, s.inbox) }

// Ready receives when Next may have something to yield.
func (s *Subscription) Ready() <-chan struct{} { return s.inbox.wake }

// Next yields what has arrived since it was last called, without waiting for more. It yields
// io.EOF once the Session is deleted or the log is closed. After leaving the loop early, Close.
func (s *Subscription) Next(ctx context.Context) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		delivery := s.log.hub.take(s.inbox)
		if delivery.missed && !s.catchUp(ctx, yield) {
			return
		}
		for _, record := range delivery.records {
			if s.accept(record) && !yield(record.Record, nil) {
				return
			}
		}
		if delivery.ended {
			yield(Record{}, io.EOF)
		}
	}
}

// catchUp yields the stored events that the subscriber has not had. It reports whether the subscriber wants more.
func (s *Subscription) catchUp(ctx context.Context, yield func(Record, error) bool) bool {
	s.previewing = false
	for record, err := range s.log.Read(ctx, s.query) {
		if !yield(record, err) || err != nil {
			return false
		}
		s.query.After = record.Seq
	}
	return true
}

// accept drops events that catchUp has already yielded, previews of those events, and deltas whose beginning was dropped.
func (s *Subscription) accept(record published) bool {
	if !s.query.matches(record.Record) {
		return false
	}
	if record.Seq != 0 {
		fresh := record.Seq > s.query.After
		s.query.After = max(s.query.After, record.Seq)
		return fresh
	}
	s.previewing = record.head >= s.query.After && (s.previewing || record.Type == PreviewStart)
	return s.previewing
}
