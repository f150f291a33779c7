// Package cluster has the reconcilers of the controller, of which a cluster runs one set. They decide where work runs and in
// which order, and never touch a Session's files.
package cluster

import (
	"errors"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
)

// component is the source of the controller's Events.
const component = "piloop-controller"

// Setup adds the reconcilers to a manager, other than the one of SetupLiveness.
func Setup(mgr ctrl.Manager, clock clock.PassiveClock) error {
	return errors.Join(setupSettings(mgr), setupSession(mgr, clock), setupMark(mgr), setupRetention(mgr, clock))
}
