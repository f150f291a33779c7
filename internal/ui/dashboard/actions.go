package dashboard

import (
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

func (d *Dashboard) send(r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		return err
	}
	prompt := strings.ReplaceAll(r.PostForm.Get("prompt"), "\r\n", "\n")
	if err := piloopclient.CheckPrompt(prompt); err != nil {
		return err
	}
	session, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	_, err = d.api.Send(r.Context(), session, piloopclient.Message{Prompt: prompt, Steer: r.PostForm.Has("steer")})
	return err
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
	fork, err := d.api.Fork(r.Context(), source)
	if err != nil {
		return err
	}
	http.Redirect(w, r, d.link("sessions", fork.Namespace, fork.Name), http.StatusSeeOther)
	return nil
}
