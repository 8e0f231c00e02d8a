package digitalocean

import (
	"time"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/expiring"
)

// unapplied remembers the differences that outlasted an update. Without it, a
// setting that the API drops in silence would cause a write in every pass.
type unapplied struct{ byID expiring.Map[string, string] }

func newUnapplied() unapplied { return unapplied{expiring.New[string, string](time.Hour)} }

func (u unapplied) note(id, differences string) {
	if differences != "" {
		u.byID.Set(id, differences)
	}
}

func (u unapplied) repeats(id, differences string) bool {
	if noted, ok := u.byID.Get(id); ok && noted == differences {
		return true
	}
	u.byID.Delete(id)
	return false
}
