package relay

import (
	"bytes"
	"fmt"
	"net/http"
)

// output is the response to the engine. It has none of the provider's headers, which could contain the key.
type output struct {
	w       http.ResponseWriter
	dialect dialect
	begun   bool
}

// send ignores write errors. If the engine has gone, the request's context ends.
func (o *output) send(all []event) {
	if len(all) == 0 {
		return
	}
	if !o.begun {
		o.w.Header().Set("Content-Type", "text/event-stream")
		o.begun = true
	}
	for _, e := range all {
		if e.name != "" {
			fmt.Fprintf(o.w, "event: %s\n", e.name)
		}
		fmt.Fprintf(o.w, "data: %s\n\n", bytes.Map(dropLineBreak, e.data))
	}
	_ = http.NewResponseController(o.w).Flush()
}

// dropLineBreak is safe for JSON, which has line breaks only between its tokens.
func dropLineBreak(r rune) rune {
	if r == '\n' || r == '\r' {
		return -1
	}
	return r
}

// fail uses the status only if the answer has not begun.
func (o *output) fail(status int, message string) {
	if o.begun {
		o.send([]event{o.dialect.errorEvent(message)})
	} else {
		writeError(o.w, status, message)
	}
}

func errorBody(message string) object {
	return object{"type": "error", "error": object{"type": "relay_error", "message": message}}
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, encode(errorBody(message)))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // If the write fails, the engine has gone.
}
