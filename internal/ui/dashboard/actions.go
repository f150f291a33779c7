package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// done leaves the page as it is. It learns of the effect as of any other change.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// sessionOf returns the Session that the page was made for, and no later one of that name.
func (d *Dashboard) sessionOf(r *http.Request) (*v1alpha1.Session, error) {
	return d.api.SessionWithUID(r.Context(), keyOf(r), uidOf(r))
}

func (d *Dashboard) send(w http.ResponseWriter, r *http.Request) error {
	key, unreadable := keyOf(r), r.ParseForm()
	prompt := strings.ReplaceAll(r.PostForm.Get("prompt"), "\r\n", "\n")
	_, gone := d.sessionOf(r)
	if err := cmp.Or(unreadable, piloopclient.CheckPrompt(prompt), gone); err != nil {
		return err
	}
	return done(w, d.api.Create(r.Context(), &v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, GenerateName: key.Name + "-"},
		Spec:       v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(key.Name), Prompt: prompt, Steer: r.PostForm.Has("steer")},
	}))
}

func (d *Dashboard) stop(w http.ResponseWriter, r *http.Request) error {
	session, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"stopped":%t}}`, r.PostFormValue("stopped") == "true")
	return done(w, d.api.Patch(r.Context(), session, client.RawPatch(types.MergePatchType, patch)))
}

// fork goes on as its source would.
func (d *Dashboard) fork(w http.ResponseWriter, r *http.Request) error {
	source, err := d.sessionOf(r)
	if err != nil {
		return err
	}
	fork := &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, GenerateName: source.Name + "-fork-"}, Spec: v1alpha1.SessionSpec{
		ForkFrom:  &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(source.Name)},
		AgentName: source.Spec.AgentName, Model: source.Spec.Model, Thinking: source.Spec.Thinking, Env: source.Spec.Env, Budget: source.Spec.Budget,
	}}
	if err := d.api.Create(r.Context(), fork); err != nil {
		return err
	}
	http.Redirect(w, r, d.link("sessions", fork.Namespace, fork.Name), http.StatusSeeOther)
	return nil
}

func (d *Dashboard) cancel(w http.ResponseWriter, r *http.Request) error {
	return done(w, d.api.Cancel(r.Context(), keyOf(r), uidOf(r)))
}

func (d *Dashboard) decide(w http.ResponseWriter, r *http.Request) error {
	return done(w, d.api.Decide(r.Context(), keyOf(r), v1alpha1.Decision{
		ToolUseID: r.PostFormValue("call"), Result: r.PostFormValue("result"), Message: r.PostFormValue("message"),
	}))
}
