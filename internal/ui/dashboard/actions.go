package dashboard

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// action answers a request that has succeeded with no content. The page learns of the effect as it does of any other change.
func action(do func(*http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := do(r); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

// created is the answer to a request that has created something.
type created struct {
	Turn string `json:"turn,omitempty"`
	// Page is where the browser should go.
	Page string `json:"page,omitempty"`
}

func creation(do func(*http.Request) (created, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		answer, err := do(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // If it fails, the page is gone.
		return nil
	}
}

// sessionOf returns the Session that the page was made for, and never a later Session with the same name.
func (d *Dashboard) sessionOf(r *http.Request) (*v1alpha1.Session, error) {
	return d.api.SessionWithUID(r.Context(), keyOf(r), uidOf(r))
}

// messageIn returns the message of a form. The page gives a form the same key until it has had an answer.
func messageIn(r *http.Request) (piloopclient.Message, error) {
	err := r.ParseForm()
	return piloopclient.Message{
		Prompt: strings.ReplaceAll(r.PostForm.Get("prompt"), "\r\n", "\n"),
		Steer:  r.PostForm.Has("steer"),
		Key:    r.PostForm.Get("key"),
	}, err
}

func (d *Dashboard) send(r *http.Request) (created, error) {
	message, err := messageIn(r)
	if err != nil {
		return created{}, err
	}
	if err := piloopclient.CheckPrompt(message.Prompt); err != nil {
		return created{}, err
	}
	session, err := d.sessionOf(r)
	if err != nil {
		return created{}, err
	}
	turn, err := d.api.Send(r.Context(), session, message)
	if err != nil {
		return created{}, err
	}
	return created{Turn: turn.Name}, nil
}

func (d *Dashboard) delete(r *http.Request) error {
	return d.api.DeleteSession(r.Context(), keyOf(r), uidOf(r))
}

func (d *Dashboard) stop(r *http.Request) error {
	session, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	return d.api.SetStopped(r.Context(), session, r.PostFormValue("stopped") == "true")
}

func (d *Dashboard) cancel(r *http.Request) error {
	return d.api.Cancel(r.Context(), keyOf(r), uidOf(r))
}

func (d *Dashboard) decide(r *http.Request) error {
	return d.api.Decide(r.Context(), keyOf(r), v1alpha1.Decision{
		ToolUseID: r.PostFormValue("call"),
		Result:    r.PostFormValue("result"),
		Message:   r.PostFormValue("message"),
	})
}

func (d *Dashboard) fork(r *http.Request) (created, error) {
	source, err := d.sessionOf(r)
	if err != nil {
		return created{}, err
	}
	fork, err := d.api.Fork(r.Context(), source, r.PostFormValue("turn"), r.PostFormValue("key"))
	if err != nil {
		return created{}, err
	}
	return created{Page: d.link("sessions", fork.Namespace, fork.Name)}, nil
}
