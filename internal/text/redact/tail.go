package redact

import "strings"

// Tail keeps the end of what is written to it. It redacts before it cuts, because the remainder of
// a secret that was cut in two could not be recognised.
type Tail struct {
	limit    int
	redactor Stream
	text     []byte
}

// NewTail returns a Tail that keeps limit bytes.
func NewTail(limit int, secrets ...string) *Tail {
	return &Tail{limit: limit, redactor: Stream{Secrets: New(secrets...)}}
}

func (t *Tail) Write(p []byte) (int, error) {
	t.text = append(t.text, t.redactor.Push(string(p))...)
	if len(t.text) > 2*t.limit {
		t.text = append(t.text[:0], t.text[len(t.text)-t.limit-1:]...)
	}
	return len(p), nil
}

// Cut reports whether String is less than what was written.
func (t *Tail) Cut() bool { return len(t.text) > t.limit }

// String returns at most limit bytes, which begin with an ellipsis if the text was cut.
// Call it only after the last Write.
func (t *Tail) String() string {
	t.text = append(t.text, t.redactor.Flush()...)
	text := string(t.text)
	if t.Cut() {
		text = "…" + text[len(text)-t.limit+len("…"):]
	}
	return strings.ToValidUTF8(text, "")
}
