package certificates

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/model"
)

// demand is what the cluster asks of its uploads at one moment. Its maps are by the Secret of a mark.
type demand struct {
	// current holds each named Secret's content. That is anyContent if it is not known, and empty if the Secret is unusable.
	current map[string]string
	names   map[string]string
	// served are the IDs that passes have seen or put on a listener.
	served sets.Set[string]
}

const anyContent = "*"

func (k *Keeper) demandOf(cluster Cluster) demand {
	own, others := cluster.NamedSecrets()
	d := demand{current: map[string]string{}, names: map[string]string{}, served: k.servedIDs()}
	for secret := range own.Union(others) {
		key := model.MarkOf(secret, model.Certificate{}).Secret
		if d.names[key], d.current[key] = secret.String(), anyContent; !own.Has(secret) {
			continue
		}
		if read, watched := k.Secrets.watched(secret); watched && (read.Err == nil || model.NeedsEdit(read.Err) && !others.Has(secret)) {
			d.current[key] = read.Value.Digest
		}
	}
	return d
}

func (d demand) wants(mark model.UploadMark) bool {
	return d.current[mark.Secret] == mark.Content || d.current[mark.Secret] == anyContent
}

// surplus returns the uploads that no listener has or is to get: old versions, those of Secrets that nothing names, and doubles.
func (d demand) surplus(uploads []model.Upload) []model.Upload {
	return slices.DeleteFunc(slices.Clone(uploads), func(u model.Upload) bool {
		return d.served.Has(u.ID) || d.wants(u.UploadMark) && idOf(uploads, u.UploadMark) == u.ID
	})
}
