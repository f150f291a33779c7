package dashboard

import (
	"fmt"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// turnPage is for a Turn that has not started, and so is in no transcript.
type turnPage struct {
	turnRow
	Gone bool
}

// turnLink leads to where a Turn can be seen.
func (d *Dashboard) turnLink(turn *v1alpha1.Turn) string {
	if turn.Status.FirstSeq == 0 {
		return d.link("turns", turn.Namespace, turn.Name)
	}
	return fmt.Sprint(d.link("sessions", turn.Namespace, turn.Spec.SessionName), "#event-", turn.Status.FirstSeq)
}

func (d *Dashboard) turn(w http.ResponseWriter, r *http.Request) error {
	turn := &v1alpha1.Turn{}
	if err := d.api.Get(r.Context(), keyOf(r), turn); err != nil { // The cache has only the beginning of the prompt.
		return err
	}
	if turn.Status.FirstSeq != 0 {
		http.Redirect(w, r, d.turnLink(turn), http.StatusSeeOther)
		return nil
	}
	d.writePage(w, http.StatusOK, "turn", turnPage{turnRow: turnRow{Turn: turn}})
	return nil
}

func (d *Dashboard) liveTurn(w http.ResponseWriter, r *http.Request) error {
	s := newStream(w)
	d.keepLive(r.Context(), s, func() time.Duration {
		turn := &v1alpha1.Turn{}
		gone, err := d.getShown(r, turn)
		if err != nil {
			return refreshInterval
		}
		d.draw(s, turnPage{turnRow: turnRow{Turn: turn}, Gone: gone}, "standing")
		return time.Minute
	})
	return nil
}

// getShown reads the object that the page was made for. It is gone even if a later object has its name.
func (d *Dashboard) getShown(r *http.Request, object client.Object) (gone bool, err error) {
	key := keyOf(r)
	err = d.resources.reader().Get(r.Context(), key, object)
	if err != nil || object.GetUID() != uidOf(r) { // The cache may be behind, or may not cover this namespace.
		err = d.api.Get(r.Context(), key, object)
	}
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return err != nil || object.GetUID() != uidOf(r), client.IgnoreNotFound(err)
}
