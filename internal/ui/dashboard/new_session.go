package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// newSessionPage has what the form suggests.
type newSessionPage struct {
	Namespace string
	// OneNamespace says that the dashboard shows no other.
	OneNamespace bool
	Agents       []v1alpha1.Agent
	Models       []v1alpha1.Model
}

func (d *Dashboard) newSession(w http.ResponseWriter, r *http.Request) error {
	page := newSessionPage{Namespace: d.namespace, OneNamespace: d.resources.namespace != ""}
	var agents v1alpha1.AgentList
	_ = d.api.List(r.Context(), &agents, client.InNamespace(d.resources.namespace)) // The user can still type a name.
	page.Agents = agents.Items
	var settings v1alpha1.SettingsList
	d.resources.listShared(r.Context(), &settings)
	if len(settings.Items) > 0 {
		page.Models = settings.Items[0].Spec.Models
	}
	d.writePage(w, http.StatusOK, "new", page)
	return nil
}

// startSession creates a Session, and its first Turn if the form has a prompt. It checks all that it can before that.
func (d *Dashboard) startSession(r *http.Request) (created, error) {
	message, err := messageIn(r)
	if err != nil {
		return created{}, err
	}
	hasPrompt := strings.TrimSpace(message.Prompt) != ""
	if err := piloopclient.CheckPrompt(message.Prompt); hasPrompt && err != nil {
		return created{}, err
	}
	session, err := d.sessionIn(r)
	if err != nil {
		return created{}, err
	}
	if err := d.api.CreateSession(r.Context(), session, message.Key); err != nil {
		return created{}, err
	}
	page := d.link("sessions", session.Namespace, session.Name)
	if !hasPrompt {
		return created{Page: page}, nil
	}
	turn, err := d.api.Send(r.Context(), session, message)
	if err != nil {
		return created{}, err
	}
	return created{Turn: turn.Name, Page: page}, nil
}

// sessionIn returns the Session that the form describes.
func (d *Dashboard) sessionIn(r *http.Request) (*v1alpha1.Session, error) {
	field := func(name string) string { return strings.TrimSpace(r.PostFormValue(name)) }
	session := piloopclient.NewSession(client.ObjectKey{Namespace: cmp.Or(field("namespace"), d.namespace), Name: field("session")}, "run")
	session.Spec.AgentName = v1alpha1.ObjectName(field("agent"))
	session.Spec.Model = field("model")

	switch url := field("repository"); {
	case piloopclient.IsRemoteURL(url):
		session.Spec.Workspace.Repositories = []v1alpha1.Repository{piloopclient.CloneOf(url, field("secret"))}
	case url != "":
		return nil, fmt.Errorf("%q is no URL to clone; for a checkout of yours, use: piloop run%s --repo PATH", url, d.flags)
	case field("secret") != "":
		return nil, errors.New("a Secret needs a repository")
	}
	if name := field("agent"); name != "" {
		if err := d.api.Get(r.Context(), client.ObjectKey{Namespace: session.Namespace, Name: name}, &v1alpha1.Agent{}); err != nil {
			return nil, fmt.Errorf("%w; apply the Agent, or name another", err)
		}
	}
	return session, nil
}
