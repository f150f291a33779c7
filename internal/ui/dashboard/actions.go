package dashboard

import (
	"fmt"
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

// send answers with the Turn's name.
func (d *Dashboard) send(w http.ResponseWriter, r *http.Request) error {
	message, err := messageIn(r)
	if err != nil {
		return err
	}
	if err := piloopclient.CheckPrompt(message.Prompt); err != nil {
		return err
	}
	session, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	turn, err := d.api.Send(r.Context(), session, message)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	fmt.Fprint(w, turn.Name)
	return nil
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

func (d *Dashboard) fork(w http.ResponseWriter, r *http.Request) error {
	source, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	fork, err := d.api.Fork(r.Context(), source, r.PostFormValue("turn"), r.PostFormValue("key"))
	if err != nil {
		return err
	}
	http.Redirect(w, r, d.link("sessions", fork.Namespace, fork.Name), http.StatusSeeOther)
	return nil
}
